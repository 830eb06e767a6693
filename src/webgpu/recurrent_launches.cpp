#include "webgpu/planner.h"

namespace weft::gpu {

void plan_convolution(Planner& planner, const stage::Convolve& convolve, const Activation& input,
                      const Activation& output) {
  constexpr uint32_t kThreads = 64;
  const auto [filter, taps, state_slot] = convolve.convolution;
  planner.launch("convolution", "convolve", kThreads, {divide_up(input.quads(), kThreads), input.rows, 1})
      .set({{"QUADS", input.width / 4}, {"ROW_QUADS", input.quads()}, {"TAPS", taps}, {"SILU", convolve.silu}})
      .bind({{"input", input.binding()},
             {"taps", planner.weights.vector(filter)},
             {"states", planner.cache.states(state_slot)},
             {"output", output.binding()}})
      .cost.bytes = 2 * input.size_bytes() + uint64_t{3} * taps * input.width * sizeof(float);
}

void plan_delta_rule(Planner& planner, const op::DeltaRule& rule, const DeltaOperands& operands) {
  constexpr uint32_t kLanes = 8, kColumns = 16;
  const Activation& output = operands.output;
  // Each row could start a sequence.
  Launch& launch = planner.launch("delta rule", "delta_rule", kLanes * kColumns,
                                  {output.width / kColumns, operands.one_sequence ? 1 : output.rows, 1});
  launch
      .set({{"LANES", kLanes},
            {"QUADS", rule.head_size / 4 / kLanes},
            {"KEY_HEADS", rule.key_heads},
            {"VALUE_HEADS", rule.value_heads},
            {"GATES", padded(rule.value_heads)},
            {"EPSILON", op::DeltaRule::kEpsilon}})
      .bind({{"input", operands.input.binding()},
             {"gates", operands.gates.binding()},
             {"rates", planner.weights.vector(rule.rates)},
             {"offsets", planner.weights.vector(rule.offsets)},
             {"states", planner.cache.states(rule.state_slot)},
             {"output", output.binding()}});
  const uint64_t state_values = uint64_t{output.width} * rule.head_size;
  launch.cost.bytes = operands.input.size_bytes() + output.size_bytes() + 2 * state_values * sizeof(float);
  launch.cost.operations = 7 * state_values * output.rows;
}

}  // namespace weft::gpu
