#include "webgpu/repack.h"

#include <array>
#include <cstring>
#include <map>

#include "formats/q4_0.h"
#include "formats/q8_0.h"

namespace weft::gpu {
namespace {

using RowTarget = WeightLayout::RowTarget;

template <uint32_t kOctetBytes>
void copy_row(std::span<const std::byte> row, const RowTarget& target) {
  std::memcpy(target.codes + size_t{target.r} * target.octets * kOctetBytes, row.data(), row.size());
}

void place_codes(const BlockQ4_0& block, size_t index, const RowTarget& target) {
  constexpr uint32_t kLow = 0x0f0f0f0f;
  std::array<uint32_t, 4> in;
  std::memcpy(in.data(), block.codes.data(), sizeof(in));
  const std::array<uint32_t, 4> octets = {(in[0] & kLow) | (in[1] & kLow) << 4, (in[2] & kLow) | (in[3] & kLow) << 4,
                                          (in[0] >> 4 & kLow) | (in[1] & ~kLow), (in[2] >> 4 & kLow) | (in[3] & ~kLow)};
  for (size_t i = 0; i < 4; ++i) std::memcpy(target.codes + ((index * 4 + i) * 4 + target.r) * 4, &octets[i], 4);
}

void place_codes(const BlockQ8_0& block, size_t index, const RowTarget& target) {
  std::memcpy(target.codes + (size_t{target.r} * target.octets + index * 4) * 8, block.codes.data(), 32);
}

template <class Block>
void repack_blocks(std::span<const std::byte> row, const RowTarget& shared_target) {
  const RowTarget target = shared_target;  // a copy, which the writes cannot alias
  for (size_t index = 0; index < row.size() / sizeof(Block); ++index) {
    Block block;
    std::memcpy(&block, &row[index * sizeof(Block)], sizeof(Block));
    place_codes(block, index, target);
    std::memcpy(target.scales + (index * 4 + target.r) * 2, &block.scale, 2);
  }
}

Shader float_decoder(TensorType type) {
  return {{"weights_float"},
          {{"F32", type == TensorType::f32}, {"F16", type == TensorType::f16}, {"BF16", type == TensorType::bf16}}};
}

}  // namespace

const WeightLayout& layout_of(TensorType type) {
  static const std::map<TensorType, WeightLayout> layouts = {
      {TensorType::f32, {float_decoder(TensorType::f32), 32, false, copy_row<32>}},
      {TensorType::f16, {float_decoder(TensorType::f16), 16, false, copy_row<16>}},
      {TensorType::bf16, {float_decoder(TensorType::bf16), 16, false, copy_row<16>}},
      {TensorType::q4_0, {{{"weights_q4_0"}}, 4, true, repack_blocks<BlockQ4_0>}},
      {TensorType::q8_0, {{{"weights_q8_0"}}, 8, true, repack_blocks<BlockQ8_0>}},
  };
  return layouts.at(type);
}

}  // namespace weft::gpu
