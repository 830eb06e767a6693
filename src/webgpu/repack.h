#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "formats/format.h"
#include "webgpu/shader.h"

namespace weft::gpu {

// Kernels read weights in pieces of a quad (4 rows) by an octet (8 columns). A format's fragment defines:
//
//   load_piece(quad, octet) -> Piece
//   piece_values(piece, r) -> mat2x4f    row r, before its scale
//   piece_scales(piece) -> vec4f         one for each row
//   piece_bytes(piece, r) -> vec2u       for scaled formats, the same values plus BYTE_ZERO, as signed bytes
struct WeightLayout {
  // Four stored rows, and where they go.
  struct Quad {
    std::span<const std::byte* const, 4> rows;
    size_t row_bytes;
    uint32_t octets;
    std::byte* codes;
    std::byte* scales;
  };

  Shader decoder;
  uint32_t octet_bytes;
  bool scaled;  // integer codes, with an f16 scale for every 32
  void (*repack)(const Quad& quad);

  uint64_t code_bytes(uint64_t quads, uint32_t octets) const { return quads * 4 * octets * octet_bytes; }
  uint64_t scale_bytes(uint64_t quads, uint32_t octets) const { return scaled ? quads * octets * 2 : 0; }
};

const WeightLayout& layout_of(TensorType type);

}  // namespace weft::gpu
