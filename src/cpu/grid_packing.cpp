#include "cpu/grid_packing.h"

#include <cstring>

#include "base/arithmetic.h"
#include "cpu/int8_product.h"
#include "formats/planes.h"

namespace weft::cpu {
namespace {

// A block with its codes as planes.
struct PlanarBlock {
  Block block{};
  std::array<uint32_t, 64> words{};
};

// Calls `copy(field, offset in the panel's block, bytes)` for each stored part of one lane.
void for_each_part(const GridLayout& layout, size_t lane, PlanarBlock& planar, const auto& copy) {
  const Grid& grid = layout.grid;
  for (size_t i = 0; i < size_t{layout.format.block_values} / 32 * grid.code_bits; ++i) {
    copy(&planar.words[i], (i * layout.outputs + lane) * 4, 4);
  }
  copy(&planar.block.scale, layout.scales_at + 2 * lane, 2);
  if (grid.has_offsets()) copy(&planar.block.offset, layout.offsets_at + 2 * lane, 2);
  for (size_t g = 0; grid.grouped() && g < layout.groups; ++g) {
    copy(&planar.block.group_scales[g], layout.group_scales_at + g * layout.outputs + lane, 1);
    if (grid.has_offsets())
      copy(&planar.block.group_offsets[g], layout.group_offsets_at + g * layout.outputs + lane, 1);
  }
}

// Calls `move(streams, first bit, bits, words)` for both planes of every 32 codes.
void for_each_plane(const GridLayout& layout, PlanarBlock& planar, const auto& move) {
  const uint32_t bits = layout.grid.code_bits;
  const uint32_t low = low_plane_bits(bits);
  for (size_t unit = 0; unit < layout.format.block_values / 32; ++unit) {
    Streams streams;
    std::memcpy(&streams, &planar.block.codes[unit * 32], 32);
    move(streams, 0, low, &planar.words[unit * bits]);
    move(streams, low, bits - low, &planar.words[unit * bits + low]);
    std::memcpy(&planar.block.codes[unit * 32], &streams, 32);
  }
}

}  // namespace

GridLayout::GridLayout(const Format& format)
    : format(format),
      grid(*format.grid),
      outputs(panel_outputs()),
      groups(format.block_values / grid.group_values),
      scales_at(outputs * format.block_values * grid.code_bits / 8),
      offsets_at(scales_at + 2 * outputs),
      group_scales_at(offsets_at + (grid.has_offsets() ? 2 * outputs : 0)),
      group_offsets_at(group_scales_at + (grid.grouped() ? groups * outputs : 0)),
      block_bytes(group_offsets_at + (grid.grouped() && grid.has_offsets() ? groups * outputs : 0)) {}

bool uses_grid_layout(const Format& format) {
  return format.grid && format.type != TensorType::q4_0 && format.type != TensorType::q8_0;
}

void pack_grid(const Matrix& matrix, std::byte* packed, ThreadPool& pool) {
  const Format& format = *matrix.format;
  const GridLayout layout(format);
  const size_t blocks = matrix.inputs / format.block_values;
  pool.run(divide_up(matrix.outputs, layout.outputs) * blocks, 64, [&](Range range) {
    PlanarBlock planar;
    for (size_t index = range.begin; index < range.end; ++index) {
      std::byte* to = packed + index * layout.block_bytes;
      std::memset(to, 0, layout.block_bytes);
      const size_t first_row = index / blocks * layout.outputs;
      for (size_t lane = 0; lane < std::min(layout.outputs, matrix.outputs - first_row); ++lane) {
        format.unpack(matrix.data + ((first_row + lane) * blocks + index % blocks) * format.block_bytes, planar.block);
        planar.words = {};
        for_each_plane(layout, planar, add_plane);
        for_each_part(layout, lane, planar,
                      [&](void* field, size_t at, size_t bytes) { std::memcpy(to + at, field, bytes); });
      }
    }
  });
}

void decode_grid_row(const Matrix& matrix, size_t row, float* values) {
  const Format& format = *matrix.format;
  const GridLayout layout(format);
  const size_t blocks = matrix.inputs / format.block_values;
  std::array<std::byte, sizeof(Block)> stored;
  for (size_t index = 0; index < blocks; ++index) {
    const std::byte* from = matrix.data + (row / layout.outputs * blocks + index) * layout.block_bytes;
    PlanarBlock planar;
    for_each_part(layout, row % layout.outputs, planar,
                  [&](void* field, size_t at, size_t bytes) { std::memcpy(field, from + at, bytes); });
    for_each_plane(layout, planar, [](Streams& streams, uint32_t first_bit, uint32_t bits, const uint32_t* words) {
      add_streams(words, first_bit, bits, streams);
    });
    format.pack(planar.block, stored.data());
    format.decode(stored, {values + index * format.block_values, format.block_values});
  }
}

}  // namespace weft::cpu
