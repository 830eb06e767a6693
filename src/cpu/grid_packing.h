#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/operands.h"

namespace weft::cpu {

// The layout of the quantized types that have no product of their own. As in packing.h, each 32-bit lane of a vector is
// one of a panel's outputs. For each block, a panel holds the planes (formats/planes.h) of every 32 inputs, then the
// f16 scales and offsets, then each group's integer scales and offsets, as far as the type has them.
struct GridLayout {
  explicit GridLayout(const Format& format);

  const Format& format;
  const Grid& grid;
  size_t outputs;  // of a panel
  size_t groups;   // of a block
  // Bytes into a panel's block.
  size_t scales_at;
  size_t offsets_at;
  size_t group_scales_at;
  size_t group_offsets_at;
  size_t block_bytes;
};

bool uses_grid_layout(const Format& format);

void pack_grid(const Matrix& matrix, std::byte* packed, ThreadPool& pool);
void decode_grid_row(const Matrix& matrix, size_t row, float* values);

}  // namespace weft::cpu
