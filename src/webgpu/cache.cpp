#include "webgpu/cache.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "cpu/memory.h"

namespace weft::gpu {
namespace {

constexpr uint32_t kRowStep = 256;
constexpr uint64_t kFirstBytes = 32 << 20;  // growing stalls decoding, so start with what costs little

}  // namespace

Cache::Cache(Device& device, std::span<const Stage> stages, CacheFormat format) : device_(device), format_(format) {
  for (const Stage& stage : stages) {
    const auto* attend = std::get_if<stage::Attend>(&stage.work);
    if (!attend) continue;
    const op::Attention& attention = attend->attention;
    const uint32_t bytes = row_bytes(attention);
    row_bytes_.resize(std::max<size_t>(row_bytes_.size(), attention.cache_slot + 1));
    row_bytes_[attention.cache_slot] = bytes;
    max_capacity_ =
        static_cast<uint32_t>(std::min<uint64_t>(max_capacity_, device.capabilities().binding_bytes / bytes));
  }
  const uint64_t first_rows =
      std::clamp<uint64_t>(kFirstBytes / std::max<uint64_t>(position_bytes(), 1), kRowStep, 4096);
  capacity_ = std::min(static_cast<uint32_t>(first_rows), max_capacity_);
  for (const uint64_t bytes : row_bytes_) buffers_.emplace_back(device, capacity_ * bytes);
}

uint32_t Cache::row_bytes(const op::Attention& attention) const {
  const uint32_t octets = position_octets(attention);
  return format_ == CacheFormat::q8 ? 8 * (octets + divide_up(octets, 16U)) : 16 * octets;
}

Launch& Cache::supply(Launch& launch, const op::Attention& attention) const {
  return launch.set({{"POSITION_OCTETS", position_octets(attention)}, {"POSITION_STRIDE", row_bytes(attention) / 8}})
      .bind({{"cache", buffers_[attention.cache_slot].whole()}});
}

uint64_t Cache::position_bytes() const { return std::accumulate(row_bytes_.begin(), row_bytes_.end(), uint64_t{0}); }

Task<> Cache::reserve(std::span<const Row> rows) {
  // Backwards, so that a sequence grows once, for its last position.
  for (size_t i = rows.size(); i-- > 0;) {
    const auto run = runs_.find(rows[i].sequence);
    if (run == runs_.end() || run->second.rows <= rows[i].position)
      co_await grow(rows[i].sequence, rows[i].position + 1);
  }
}

Task<> Cache::grow(SequenceId sequence, uint32_t positions) {
  uint32_t others = 0;
  for (const auto& [id, run] : runs_) others += id == sequence ? 0 : run.rows;
  if (positions > max_capacity_ - others) {
    fail(ErrorKind::out_of_memory, "the cache needs {} positions and this GPU's largest buffer holds {}",
         uint64_t{others} + positions, max_capacity_);
  }
  // An eighth to spare keeps the cost of copying linear in the length.
  const uint32_t rows = std::min(round_up(positions + positions / 8, kRowStep), max_capacity_ - others);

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

Task<> Cache::move_to(Runs runs, uint32_t capacity) {
  if (device_.capabilities().host_memory) cpu::require_memory(position_bytes() * capacity, "the cache");
  // The old buffers are kept until the new ones are known to exist, so running out of memory loses nothing.
  std::vector<Buffer> buffers;
  buffers.reserve(row_bytes_.size());
  for (const uint64_t bytes : row_bytes_) buffers.emplace_back(device_, capacity * bytes);
  co_await device_.finish();
  for (size_t slot = 0; slot < buffers.size(); ++slot) {
    const uint64_t bytes = row_bytes_[slot];
    for (const auto& [id, run] : runs_) {
      device_.copy(buffers_[slot].part(run.start * bytes, run.rows * bytes), buffers[slot].id(),
                   runs.at(id).start * bytes);
    }
  }
  buffers_ = std::move(buffers);
  runs_ = std::move(runs);
  capacity_ = capacity;
  ++generation_;
}

}  // namespace weft::gpu
