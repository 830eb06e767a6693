#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "graph/graph.h"
#include "webgpu/tuning.h"

namespace weft::gpu {

inline constexpr auto kAttentionOverrides = std::to_array<std::string_view>(
    {"splits", "group_heads", "attention_teams", "attention_depth", "tile_teams", "thread_keys"});

struct AttentionRowsTuning {
  uint32_t group_heads, teams, depth;
};

struct AttentionTileTuning {
  uint32_t teams;  // 0 if no tile fits in workgroup memory
  uint32_t thread_keys;
};

// Into how many parts the keys are cut, for steps that attend row by row.
uint32_t attention_splits(const Tuning& table, const op::Attention& attention, uint32_t rows, uint32_t keys);
AttentionRowsTuning attention_rows(const Tuning& table, const op::Attention& attention, uint32_t rows, uint32_t splits);
AttentionTileTuning attention_tiles(const Tuning& table, const op::Attention& attention, uint32_t rows);

}  // namespace weft::gpu
