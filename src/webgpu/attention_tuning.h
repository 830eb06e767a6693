#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "webgpu/tuning.h"

// Which attention kernel runs, and at what sizes: pure functions of shape and capabilities.
namespace weft::gpu {

inline constexpr auto kAttentionOverrides = std::to_array<std::string_view>(
    {"splits", "attention_kernel", "attention_rows", "attention_teams", "attention_lanes", "attention_depth",
     "attention_keys", "attention_columns", "attention_step", "attention_value_step", "attention_run"});

// In the terms of kernels/attention.wgsl.
struct AttentionShape {
  uint32_t streams;
  uint32_t rows;  // of each stream
  uint32_t keys;  // the most that a row sees
  uint32_t key_octets;
  uint32_t value_octets;
  bool halves;  // f16 holds the queries, keys and values
};

enum class AttentionKernel : uint8_t { rows, tiles, shuffled_tiles, matrices };

// The names in these structs are the constants of the kernels, in lower case.
struct AttentionRowsTuning {
  uint32_t rows, lanes, teams, depth;
};

struct AttentionTileTuning {
  uint32_t rows, lanes, teams, key_quads, column_quads, step, value_step, run;

  uint32_t tile_rows() const { return teams * rows; }
  uint32_t chunk() const { return lanes * key_quads * 4; }
  uint32_t tile_octets() const { return lanes * column_quads / 2; }
};

struct AttentionMatrixTuning {
  MatrixShape matrix;
  uint32_t subgroups, down, lanes, thread_quads, parts, part_octets, tile_octets;

  uint32_t key_octets() const { return parts * part_octets; }
  uint32_t tile_rows() const { return subgroups * down * matrix.m; }
  uint32_t chunk() const { return lanes * thread_quads * 4; }
};

// Whether the device can run this kernel on this shape. `tiles` always can.
bool can_attend(const Tuning& tuning, const AttentionShape& shape, AttentionKernel kernel);
AttentionKernel attention_kernel(const Tuning& tuning, const AttentionShape& shape);
// Among how many workgroups a row's keys are shared.
uint32_t attention_splits(const Tuning& tuning, const AttentionShape& shape, AttentionKernel kernel);

AttentionRowsTuning attention_rows(const Tuning& tuning, const AttentionShape& shape, uint32_t splits);
AttentionTileTuning attention_tiles(const Tuning& tuning, const AttentionShape& shape);
AttentionMatrixTuning attention_matrices(const Tuning& tuning, const AttentionShape& shape);

}  // namespace weft::gpu
