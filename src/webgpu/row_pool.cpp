#include "webgpu/row_pool.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "cpu/memory.h"

namespace weft::gpu {
namespace {

constexpr uint32_t kRowStep = 256;
constexpr uint64_t kFirstBytes = 32 << 20;  // growing stalls decoding, so start with what costs little

}  // namespace

RowPool::RowPool(Device& device, Layout layout) : device_(device), layout_(std::move(layout)) {
  if (layout_.row_bytes.empty()) return;
  for (const auto& [slot, bytes] : layout_.row_bytes) {
    row_bytes_ += bytes;
    max_capacity_ =
        static_cast<uint32_t>(std::min<uint64_t>(max_capacity_, device.capabilities().binding_bytes / bytes));
  }
  const uint64_t first_rows = std::clamp<uint64_t>(kFirstBytes / row_bytes_, kRowStep, 4096);
  capacity_ = std::min({static_cast<uint32_t>(first_rows), layout_.most_rows, max_capacity_});
  buffers_ = allocate(capacity_);
}

std::map<uint32_t, Buffer> RowPool::allocate(uint32_t capacity) const {
  if (device_.capabilities().host_memory) cpu::require_memory(row_bytes_ * capacity, "the cache");
  std::map<uint32_t, Buffer> buffers;
  for (const auto& [slot, bytes] : layout_.row_bytes) buffers.try_emplace(slot, device_, capacity * bytes);
  return buffers;
}

Task<> RowPool::reserve(SequenceId sequence, uint32_t rows) {
  rows = std::min(rows, layout_.most_rows);
  if (const auto run = runs_.find(sequence); buffers_.empty() || (run != runs_.end() && run->second.rows >= rows))
    co_return;

  uint32_t others = 0;
  for (const auto& [id, run] : runs_) others += id == sequence ? 0 : run.rows;
  if (rows > max_capacity_ - others) {
    fail(ErrorKind::out_of_memory, "the cache needs {} positions and this GPU's largest buffer holds {}",
         uint64_t{others} + rows, max_capacity_);
  }
  // An eighth to spare keeps the cost of copying linear in the length.
  rows = std::min({round_up(rows + rows / 8, kRowStep), layout_.most_rows, max_capacity_ - others});

  const auto fits_at = [&](uint32_t start) {
    return start + rows <= capacity_ && std::ranges::all_of(runs_, [&](const auto& other) {
             const auto& [id, run] = other;
             return id == sequence || run.start + run.rows <= start || start + rows <= run.start;
           });
  };
  std::vector<uint32_t> starts = {0};
  for (const auto& [id, run] : runs_) starts.push_back(run.start + run.rows);
  if (runs_.contains(sequence)) starts = {start_of(sequence)};  // a buffer cannot be copied onto itself
  if (const auto start = std::ranges::find_if(starts, fits_at); start != starts.end()) {
    runs_[sequence] = {*start, rows};
    co_return;
  }

  Runs packed = runs_;
  packed[sequence].rows = rows;
  uint32_t used = 0;
  for (auto& [id, run] : packed) run.start = std::exchange(used, used + run.rows);
  co_await move_to(std::move(packed), std::max(used, capacity_));
}

Task<> RowPool::move_to(Runs runs, uint32_t capacity) {
  // The old buffers are kept until the new ones are known to exist, so running out of memory loses nothing.
  std::map<uint32_t, Buffer> buffers = allocate(capacity);
  co_await device_.finish();
  for (const auto& [slot, bytes] : layout_.row_bytes) {
    for (const auto& [id, run] : runs_) {
      device_.copy(buffers_.at(slot).part(run.start * bytes, run.rows * bytes), buffers.at(slot).id(),
                   runs.at(id).start * bytes);
    }
  }
  buffers_ = std::move(buffers);
  runs_ = std::move(runs);
  capacity_ = capacity;
  ++generation_;
}

}  // namespace weft::gpu
