#include <algorithm>

#include "webgpu/attention_kernels.h"
#include "webgpu/planner.h"

namespace weft::gpu {
namespace {

// Rows of one sequence share their streams of keys. Otherwise each row has its own.
AttentionShape shape_of(const op::Attention& attention, uint32_t rows, bool one_sequence) {
  const uint32_t octets = padded(attention.head_size) / 8;
  return {.streams = attention.kv_heads * (one_sequence ? 1 : rows),
          .rows = attention.heads / attention.kv_heads * (one_sequence ? rows : 1),
          .keys = attention.window ? attention.window : UINT32_MAX,
          .key_octets = octets,
          .value_octets = octets,
          .halves = true};
}

Launch& add(Planner& planner, const op::Attention& attention, Launch launch) {
  return planner.launches.emplace_back(std::move(launch))
      .bind(planner.step_bindings)
      .set({{"HEADS", attention.heads}, {"KV_HEADS", attention.kv_heads}});
}

}  // namespace

uint32_t attention_splits(const Tuning& tuning, const op::Attention& attention, uint32_t rows, uint32_t keys) {
  AttentionShape shape = shape_of(attention, rows, false);
  // A short context is split like a longer one, since a change costs a new plan in the middle of a reply.
  shape.keys = std::max(std::min(keys, shape.keys), 512U);
  return attention_splits(tuning, shape, AttentionKernel::rows);
}

void plan_attention(Planner& planner, const op::Attention& attention, const AttentionOperands& operands) {
  const bool one_sequence = operands.splits == 0;
  const uint32_t rows = operands.queries.rows;
  const uint32_t splits = std::max(operands.splits, 1U);
  const AttentionShape shape = shape_of(attention, rows, one_sequence);
  const AttentionKernel kernel = one_sequence ? attention_kernel(planner.tuning, shape) : AttentionKernel::rows;

  Launch& launch = add(planner, attention, attention_launch(planner.tuning, shape, kernel, splits));
  planner.supply_cache(launch, attention)
      .use("attention_cache")
      .use(planner.cache.decoder())
      .set({{"ONE_SEQUENCE", one_sequence}, {"SCALE", attention.scale}, {"WINDOW", attention.window}})
      .bind({{"queries", operands.queries.binding()}});
  launch.cost.bytes = operands.queries.size_bytes() + operands.output.size_bytes();
  launch.cost.key_bytes = planner.cache.row_bytes(attention);
  launch.cost.key_operations = uint64_t{attention.heads} * shape.key_octets * 32;

  if (splits > 1) {
    const Scratch::Lease partials = planner.scratch.lease(rows, partial_bytes(shape, splits) / rows);
    launch.bind({{"partials", partials->whole()}});
    add(planner, attention, merge_launch(shape, splits)).bind({{"partials", partials->whole()}});
  }
  planner.launches.back()
      .use("attention_output")
      .set({{"HEAD_QUADS", attention.head_size / 4}, {"OUTPUT_QUADS", operands.output.quads()}})
      .bind({{"output", operands.output.binding()}});
}

}  // namespace weft::gpu
