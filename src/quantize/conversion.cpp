#include "quantize/conversion.h"

#include <algorithm>

#include "base/error.h"
#include "cpu/row_ops.h"
#include "files/digest.h"
#include "quantize/dense.h"

namespace weft {
namespace {

constexpr uint64_t kChunkValues = uint64_t{1} << 18U;  // a multiple of every block size

void for_each_chunk(const ByteSource& bytes, uint64_t chunk_bytes, const ChunkConsumer& consume) {
  std::vector<std::byte> chunk;
  for (uint64_t offset = 0; offset < bytes.size(); offset += chunk_bytes) {
    chunk.resize(std::min(chunk_bytes, bytes.size() - offset));
    bytes.read(offset, chunk).get();
    consume(chunk);
  }
}

}  // namespace

void convert(const StoredTensor& tensor, TensorType type, std::string_view name, const ChunkConsumer& consume) {
  const Format& from = format_of(tensor.type);
  const Format& to = format_of(type);
  std::vector<float> values;
  std::vector<std::byte> encoded;
  for_each_chunk(*tensor.bytes, from.bytes(kChunkValues), [&](std::span<const std::byte> stored) {
    values.resize(stored.size() / from.block_bytes * from.block_values);
    from.decode(stored, values);
    if (!cpu::all_finite(values)) fail(ErrorKind::corrupt_file, "tensor {} holds NaN or infinity", name);
    if (from.type == to.type) return consume(stored);  // encoding again could round differently
    encoded.resize(to.bytes(values.size()));
    to.encode(values, encoded);
    to.decode(encoded, values);
    if (!cpu::all_finite(values))
      fail(ErrorKind::invalid_input, "tensor {} holds values too large for {}", name, to.name);
    consume(encoded);
  });
}

void check_convertible(const StoredTensor& tensor, TensorType type, std::string_view name) {
  constexpr float kAlwaysFits = 3e4F;  // even a span of twice this is an f16
  const Format& from = format_of(tensor.type);
  std::vector<float> values;
  for_each_chunk(*tensor.bytes, from.bytes(kChunkValues), [&](std::span<const std::byte> stored) {
    values.resize(stored.size() / from.block_bytes * from.block_values);
    from.decode(stored, values);
    if (fitting::dot(values, values) < kAlwaysFits * kAlwaysFits) return;
    convert({tensor.type, {values.size()}, memory_source(stored)}, type, name, [](std::span<const std::byte>) {});
  });
}

std::string hash_of(const ByteSource& bytes) {
  Digest hash;
  for_each_chunk(bytes, kChunkValues, [&](std::span<const std::byte> chunk) { hash.add(chunk); });
  return hash.hex();
}

}  // namespace weft
