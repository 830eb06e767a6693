#include "files/stored_tensor.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "files/tensor_extent.h"

namespace weft {

Task<std::vector<float>> read_floats(const StoredTensor& tensor) {
  constexpr size_t kPieceValues = size_t{1} << 20U;  // whole blocks of any format
  const Format& format = format_of(tensor.type);
  const uint64_t count = tensor.bytes->size() / format.block_bytes * format.block_values;
  std::vector<float> values;
  if (count > values.max_size()) fail(ErrorKind::out_of_memory, "a tensor of {} values does not fit in memory", count);
  values.resize(count);

  if (const auto mapped = tensor.bytes->mapped(); !mapped.empty()) {
    format.decode(mapped, values);
    co_return values;
  }
  std::vector<std::byte> blocks;
  for (size_t first = 0; first < values.size(); first += kPieceValues) {
    const auto piece = std::span(values).subspan(first, std::min(kPieceValues, values.size() - first));
    blocks.resize(format.bytes(piece.size()));
    co_await tensor.bytes->read(format.bytes(first), blocks);
    format.decode(blocks, piece);
  }
  co_return values;
}

StoredTensor store_floats(std::span<const float> values, std::vector<uint64_t> shape, TensorType type) {
  const Format& format = format_of(type);
  if (tensor_bytes(TensorType::f32, shape, "a tensor") != values.size_bytes()) {
    fail(ErrorKind::invalid_input, "{} values do not match their tensor's shape", values.size());
  }
  std::vector<std::byte> blocks(tensor_bytes(type, shape, "a tensor"));
  format.encode(values, blocks);
  return {type, std::move(shape), memory_source(std::move(blocks))};
}

}  // namespace weft
