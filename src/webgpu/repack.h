#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "formats/format.h"
#include "webgpu/shader.h"

namespace weft::gpu {

// Kernels read weights in pieces of a quad (4 rows) by an octet (8 columns). A decoder fragment defines:
//
//   load_piece(quad, octet) -> Piece
//   piece_weights(piece, r) -> mat2x4f   row r
//   piece_values(piece, r) -> mat2x4f    the same before its scale and offset
//   piece_scales(piece) -> vec4f         one for each row; with OFFSETS, piece_offsets too
//   piece_bytes(piece, r) -> vec2u       for quantized types, the values plus BYTE_ZERO as signed bytes
//
// A quantized piece is the streams of formats/planes.h, half a row each, and `codes` holds its low plane.
// `scales` holds a record for each block of each quad: four f16 scales, four f16 offsets, each group's integer scales
// and offsets, and each piece's plane of high bits, as far as the type has them. A type's table follows the last
// record.
class WeightLayout {
 public:
  // Four stored rows, and where they go.
  struct Quad {
    std::array<const std::byte*, 4> rows;
    size_t row_bytes;
    uint32_t octets;
    std::byte* codes;
    std::byte* scales;
  };

  explicit WeightLayout(TensorType type);

  Shader decoder() const;
  void repack(const Quad& quad) const;
  // Two words for each level.
  std::vector<uint32_t> table() const;

  uint64_t code_bytes(uint64_t quads, uint32_t octets) const { return quads * 4 * octets * low_bits_; }
  uint64_t scale_bytes(uint64_t quads, uint32_t octets) const {
    return quads * octets * 8 / format_.block_values * record_words_ * 4;
  }

 private:
  void write_record(const std::array<Block, 4>& blocks, std::byte* record) const;

  const Format& format_;
  uint32_t low_bits_;
  uint32_t high_bits_ = 0;
  uint32_t group_words_ = 0;
  uint32_t groups_at_ = 0;  // these two are words into a record
  uint32_t high_at_ = 0;
  uint32_t record_words_ = 0;
};

}  // namespace weft::gpu
