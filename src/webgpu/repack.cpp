#include "webgpu/repack.h"

#include <array>
#include <bit>
#include <cstring>
#include <map>

#include "formats/q4_0.h"
#include "formats/q8_0.h"

namespace weft::gpu {
namespace {

using Quad = WeightLayout::Quad;

template <uint32_t kOctetBytes>
void copy_rows(const Quad& quad) {
  const size_t stride = size_t{quad.octets} * kOctetBytes;
  for (size_t r = 0; r < 4; ++r) {
    std::memcpy(quad.codes + r * stride, quad.rows[r], quad.row_bytes);
    std::memset(quad.codes + r * stride + quad.row_bytes, 0, stride - quad.row_bytes);
  }
}

void place_codes(const std::array<BlockQ4_0, 4>& blocks, size_t index, const Quad& quad) {
  constexpr uint32_t kLow = 0x0f0f0f0f;
  std::array<std::array<uint32_t, 4>, 4> pieces;
  for (size_t r = 0; r < 4; ++r) {
    const auto in = std::bit_cast<std::array<uint32_t, 4>>(blocks[r].codes);
    pieces[0][r] = (in[0] & kLow) | (in[1] & kLow) << 4;
    pieces[1][r] = (in[2] & kLow) | (in[3] & kLow) << 4;
    pieces[2][r] = (in[0] >> 4 & kLow) | (in[1] & ~kLow);
    pieces[3][r] = (in[2] >> 4 & kLow) | (in[3] & ~kLow);
  }
  std::memcpy(quad.codes + index * sizeof(pieces), &pieces, sizeof(pieces));
}

void place_codes(const std::array<BlockQ8_0, 4>& blocks, size_t index, const Quad& quad) {
  for (size_t r = 0; r < 4; ++r) std::memcpy(quad.codes + (r * quad.octets + index * 4) * 8, &blocks[r].codes, 32);
}

template <class Block>
void repack_blocks(const Quad& shared_quad) {
  const Quad quad = shared_quad;  // a copy, which the writes cannot alias
  const std::array rows = {quad.rows[0], quad.rows[1], quad.rows[2], quad.rows[3]};
  for (size_t index = 0; index < quad.row_bytes / sizeof(Block); ++index) {
    std::array<Block, 4> blocks;
    for (size_t r = 0; r < 4; ++r) {
      std::memcpy(&blocks[r], rows[r] + index * sizeof(Block), sizeof(Block));
      std::memcpy(quad.scales + (index * 4 + r) * 2, &blocks[r].scale, 2);
    }
    place_codes(blocks, index, quad);
  }
}

Shader float_decoder(TensorType type) {
  return {{"weights_float"},
          {{"F32", type == TensorType::f32}, {"F16", type == TensorType::f16}, {"BF16", type == TensorType::bf16}}};
}

}  // namespace

const WeightLayout& layout_of(TensorType type) {
  static const std::map<TensorType, WeightLayout> layouts = {
      {TensorType::f32, {float_decoder(TensorType::f32), 32, false, copy_rows<32>}},
      {TensorType::f16, {float_decoder(TensorType::f16), 16, false, copy_rows<16>}},
      {TensorType::bf16, {float_decoder(TensorType::bf16), 16, false, copy_rows<16>}},
      {TensorType::q4_0, {{{"weights_q4_0"}}, 4, true, repack_blocks<BlockQ4_0>}},
      {TensorType::q8_0, {{{"weights_q8_0"}}, 8, true, repack_blocks<BlockQ8_0>}},
  };
  return layouts.at(type);
}

}  // namespace weft::gpu
