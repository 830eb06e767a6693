#include "models/tensor_views.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "models/row_source.h"

namespace weft {
namespace {

// Each of its rows is a head, which lies in the same place in the source.
class PairedRows final : public RowSource {
 public:
  PairedRows(const StoredTensor& tensor, uint32_t head_size)
      : RowSource(tensor.shape.front() / head_size, tensor.bytes->size() / (tensor.shape.front() / head_size)),
        source_(tensor.bytes),
        head_size_(head_size) {}

 private:
  Task<> read_rows(uint64_t first_row, std::span<std::byte> out) const override {
    co_await source_->read(first_row * row_bytes(), out);
    const size_t line_bytes = row_bytes() / head_size_;
    std::vector<std::byte> halves(row_bytes());
    for (; !out.empty(); out = out.subspan(row_bytes())) {
      std::copy_n(out.data(), row_bytes(), halves.data());
      for (size_t line = 0; line < head_size_; ++line) {
        const size_t from = line / 2 + line % 2 * (head_size_ / 2);
        std::copy_n(halves.data() + from * line_bytes, line_bytes, out.data() + line * line_bytes);
      }
    }
  }

  std::shared_ptr<const ByteSource> source_;
  uint32_t head_size_;
};

class Transposed final : public RowSource {
 public:
  explicit Transposed(const StoredTensor& matrix)
      : RowSource(matrix.shape[1], format_of(matrix.type).bytes(matrix.shape[0])),
        source_(matrix.bytes),
        value_bytes_(format_of(matrix.type).block_bytes) {}

 private:
  // Every row needs a value from each of the source's. So a source that is not mapped is fetched once, and kept until
  // the last row has been read.
  Task<> read_rows(uint64_t first_row, std::span<std::byte> out) const override {
    std::shared_ptr<const ByteSource> whole = fetched_ ? fetched_ : source_;
    if (whole->mapped().empty()) {
      std::vector<std::byte> bytes(size());
      co_await source_->read(0, bytes);
      fetched_ = whole = memory_source(std::move(bytes));
    }
    const std::byte* columns = whole->mapped().data() + first_row * value_bytes_;
    value_bytes_ == 4 ? gather<4>(columns, out) : gather<2>(columns, out);
    if (fetched_ && first_row * row_bytes() + out.size() == size()) fetched_.reset();
  }

  // Takes a few columns at a time, to use whole cache lines on both sides.
  template <size_t kValueBytes>
  void gather(const std::byte* columns, std::span<std::byte> out) const {
    constexpr size_t kBand = 16;
    const size_t count = out.size() / row_bytes();
    const size_t source_row_bytes = rows() * kValueBytes;
    for (size_t band = 0; band < count; band += kBand) {
      for (size_t i = 0; i < row_bytes() / kValueBytes; ++i) {
        for (size_t row = band; row < std::min(band + kBand, count); ++row) {
          std::memcpy(&out[row * row_bytes() + i * kValueBytes], columns + i * source_row_bytes + row * kValueBytes,
                      kValueBytes);
        }
      }
    }
  }

  std::shared_ptr<const ByteSource> source_;
  size_t value_bytes_;
  mutable std::shared_ptr<const ByteSource> fetched_;
};

}  // namespace

StoredTensor pair_rotary_rows(const StoredTensor& tensor, uint32_t head_size) {
  return {tensor.type, tensor.shape, std::make_shared<PairedRows>(tensor, head_size)};
}

StoredTensor transpose(const StoredTensor& matrix) {
  return {matrix.type, {matrix.shape[1], matrix.shape[0]}, std::make_shared<Transposed>(matrix)};
}

}  // namespace weft
