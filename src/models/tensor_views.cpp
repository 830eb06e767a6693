#include "models/tensor_views.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "models/row_source.h"

namespace weft {
namespace {

// Reorders the pieces of each of `spans` equal spans of the source.
class ShuffledSpans final : public RowSource {
 public:
  ShuffledSpans(const StoredTensor& tensor, uint64_t spans, std::vector<uint32_t> order)
      : RowSource(spans, tensor.bytes->size() / spans), source_(tensor.bytes), order_(std::move(order)) {}

 private:
  Task<> read_rows(uint64_t first_row, std::span<std::byte> out) const override {
    co_await source_->read(first_row * row_bytes(), out);
    const size_t piece_bytes = row_bytes() / order_.size();
    std::vector<std::byte> stored(row_bytes());
    for (; !out.empty(); out = out.subspan(row_bytes())) {
      std::copy_n(out.data(), row_bytes(), stored.data());
      for (size_t piece = 0; piece < order_.size(); ++piece) {
        std::copy_n(stored.data() + order_[piece] * piece_bytes, piece_bytes, out.data() + piece * piece_bytes);
      }
    }
  }

  std::shared_ptr<const ByteSource> source_;
  std::vector<uint32_t> order_;
};

class ReorderedRows final : public RowSource {
 public:
  ReorderedRows(const StoredTensor& tensor, std::vector<uint32_t> order)
      : RowSource(order.size(), tensor.bytes->size() / order.size()), source_(tensor.bytes), order_(std::move(order)) {}

 private:
  Task<> read_rows(uint64_t first_row, std::span<std::byte> out) const override {
    for (uint64_t row = first_row; !out.empty(); ++row, out = out.subspan(row_bytes())) {
      co_await source_->read(uint64_t{order_[row]} * row_bytes(), out.first(row_bytes()));
    }
  }

  std::shared_ptr<const ByteSource> source_;
  std::vector<uint32_t> order_;
};

// The whole tensor is its one row.
class MappedValues final : public RowSource {
 public:
  MappedValues(const StoredTensor& tensor, std::function<float(float)> function)
      : RowSource(1, tensor.bytes->size() / format_of(tensor.type).block_bytes * sizeof(float)),
        source_(tensor),
        function_(std::move(function)) {}

 private:
  Task<> read_rows(uint64_t /*first_row*/, std::span<std::byte> out) const override {
    std::vector<float> values = co_await read_floats(source_);
    std::ranges::transform(values, values.begin(), function_);
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
  }

  StoredTensor source_;
  std::function<float(float)> function_;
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
  std::vector<uint32_t> order(head_size);
  for (uint32_t row = 0; row < head_size; ++row) order[row] = row / 2 + row % 2 * (head_size / 2);
  const uint64_t heads = tensor.shape.front() / head_size;
  return {tensor.type, tensor.shape, std::make_shared<ShuffledSpans>(tensor, heads, std::move(order))};
}

StoredTensor reorder_rows(const StoredTensor& tensor, std::vector<uint32_t> order) {
  if (tensor.shape.empty() || tensor.bytes->size() == 0 || tensor.shape.front() % order.size() != 0) return tensor;
  return {tensor.type, tensor.shape, std::make_shared<ReorderedRows>(tensor, std::move(order))};
}

StoredTensor reorder_columns(const StoredTensor& matrix, std::vector<uint32_t> order) {
  if (matrix.shape.size() != 2 || matrix.bytes->size() == 0 || matrix.shape[1] % order.size() != 0) return matrix;
  return {matrix.type, matrix.shape, std::make_shared<ShuffledSpans>(matrix, matrix.shape[0], std::move(order))};
}

StoredTensor map_values(const StoredTensor& tensor, std::function<float(float)> function) {
  return {TensorType::f32, tensor.shape, std::make_shared<MappedValues>(tensor, std::move(function))};
}

StoredTensor transpose(const StoredTensor& matrix) {
  return {matrix.type, {matrix.shape[1], matrix.shape[0]}, std::make_shared<Transposed>(matrix)};
}

}  // namespace weft
