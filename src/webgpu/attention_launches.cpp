#include <algorithm>

#include "webgpu/attention_tuning.h"
#include "webgpu/planner.h"

namespace weft::gpu {
namespace {

class AttentionPlanner {
 public:
  AttentionPlanner(Planner& planner, const op::Attention& attention, const AttentionOperands& operands)
      : planner_(planner),
        attention_(attention),
        operands_(operands),
        rows_(operands.queries.rows),
        octets_(padded(attention.head_size) / 8) {}

  void plan_tiles(const AttentionTileTuning& tuning) {
    const uint32_t chunk = tuning.thread_keys * octets_;
    attend("attention_tiles", tuning.teams, {attention_.heads, rows_ / (tuning.teams * 4), 1})
        .set({{"THREAD_KEYS", tuning.thread_keys}, {"CHUNK", chunk}, {"LOADS", divide_up(chunk, tuning.teams)}});
  }

  void plan_rows(uint32_t splits) {
    const AttentionRowsTuning tuning = attention_rows(planner_.tuning, attention_, rows_, splits);
    const uint32_t state_quads = octets_ * 2 + 1;
    Launch& launch = attend("attention_rows", tuning.teams, {attention_.heads / tuning.group_heads, splits, rows_});
    launch.sum(state_quads, tuning.teams)
        .set({{"GROUP_HEADS", tuning.group_heads}, {"DEPTH", tuning.depth}, {"SPLIT", splits > 1}});
    if (splits == 1) return;

    const uint64_t row_bytes = uint64_t{attention_.heads} * splits * state_quads * 16;
    const Scratch::Lease partials = planner_.scratch.lease(rows_, row_bytes);
    launch.bind({{"partials", partials->whole()}});
    with_output(planner_.launch("attention merge", "attention_merge", octets_ * 2, {attention_.heads, rows_, 1}))
        .set({{"SPLITS", splits}})
        .bind({{"partials", partials->whole()}})
        .cost.bytes = rows_ * row_bytes;
  }

 private:
  Launch& with_output(Launch& launch) const {
    return launch
        .set({{"HEADS", attention_.heads},
              {"HEAD_QUADS", attention_.head_size / 4},
              {"OUTPUT_QUADS", operands_.output.quads()}})
        .bind({{"output", operands_.output.binding()}});
  }

  Launch& attend(std::string_view kernel, uint32_t teams, std::array<uint32_t, 3> workgroups) {
    Launch& launch = with_output(planner_.launch("attention", kernel, teams * octets_, workgroups));
    planner_.cache.supply(launch, attention_)
        .use(planner_.cache.decoder())
        .set({{"KV_HEADS", attention_.kv_heads},
              {"HEAD_OCTETS", octets_},
              {"SCALE", attention_.scale},
              {"WINDOW", attention_.window}})
        .bind({{"queries", operands_.queries.binding()}});
    launch.cost.bytes = operands_.queries.size_bytes() + operands_.output.size_bytes();
    launch.cost.key_bytes = planner_.cache.row_bytes(attention_);
    launch.cost.key_operations = uint64_t{attention_.heads} * octets_ * 32;
    return launch;
  }

  Planner& planner_;
  const op::Attention& attention_;
  const AttentionOperands& operands_;
  uint32_t rows_;
  uint32_t octets_;
};

}  // namespace

void plan_attention(Planner& planner, const op::Attention& attention, const AttentionOperands& operands) {
  AttentionPlanner attentions(planner, attention, operands);
  if (operands.splits == 0) {
    const AttentionTileTuning tuning = attention_tiles(planner.tuning, attention, operands.queries.rows);
    if (tuning.teams > 0) return attentions.plan_tiles(tuning);
  }
  attentions.plan_rows(std::max(operands.splits, 1U));
}

}  // namespace weft::gpu
