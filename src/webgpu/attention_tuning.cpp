#include "webgpu/attention_tuning.h"

#include <algorithm>
#include <bit>

#include "webgpu/stages.h"

namespace weft::gpu {
namespace {

// Enough workgroups to occupy a large GPU. Smaller ones lose little by getting as many.
constexpr uint32_t kFullWorkgroups = 512;

}  // namespace

uint32_t attention_splits(const Tuning& table, const op::Attention& attention, uint32_t rows, uint32_t keys) {
  if (attention.window) keys = std::min(keys, attention.window);
  // Few distinct answers, because each costs a new plan in the middle of a reply.
  const uint32_t splits =
      std::clamp(std::bit_ceil(kFullWorkgroups / (rows * attention.heads)), 1U, 16U) * (keys > 2048 ? 2 : 1);
  return table.value("splits", table.capabilities().software ? 2 : splits);
}

AttentionRowsTuning attention_rows(const Tuning& table, const op::Attention& attention, uint32_t rows,
                                   uint32_t splits) {
  AttentionRowsTuning tuning{};
  const uint32_t spare = std::clamp(rows * attention.heads * splits / kFullWorkgroups, 1U, 3U);
  tuning.group_heads = largest_divisor(attention.heads / attention.kv_heads, table.value("group_heads", spare));
  tuning.teams = table.value("attention_teams", 128 / (padded(attention.head_size) / 8));
  tuning.depth = table.value("attention_depth", 1);
  return tuning;
}

AttentionTileTuning attention_tiles(const Tuning& table, const op::Attention& attention, uint32_t rows) {
  const uint32_t octets = padded(attention.head_size) / 8;
  AttentionTileTuning tuning{.teams = 16, .thread_keys = std::max(64 / octets, 1U)};
  const auto workgroup_bytes = [&] {
    const uint32_t chunk = tuning.thread_keys * octets;
    return 16 * (tuning.teams * (octets * 8 + chunk + 3) + chunk * (octets + 1));
  };
  tuning.thread_keys = table.value("thread_keys", table.capabilities().software ? 1 : tuning.thread_keys);
  tuning.teams = table.value("tile_teams", tuning.teams);
  while (rows % (tuning.teams * 4) != 0 || tuning.teams * octets > 256) tuning.teams /= 2;
  while (workgroup_bytes() > table.capabilities().workgroup_bytes) {
    (tuning.teams > tuning.thread_keys || tuning.thread_keys == 1 ? tuning.teams : tuning.thread_keys) /= 2;
    if (tuning.teams == 0) return tuning;
  }
  return tuning;
}

}  // namespace weft::gpu
