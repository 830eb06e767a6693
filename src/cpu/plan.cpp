#include "cpu/plan.h"

#include <algorithm>
#include <optional>

namespace weft::cpu {
namespace {

template <class... Ops>
bool is(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

// The ops that read tokens or leave something for later positions, and all that they depend on.
std::vector<bool> find_nodes_with_all_rows(const Graph& graph) {
  std::vector<bool> all_rows(graph.nodes.size());
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    const auto* attention = std::get_if<op::Attention>(&node.op);
    if (is<op::Embed>(node) || state_values(node) > 0 || (attention != nullptr && !attention->shared))
      all_rows[id] = true;
    if (!all_rows[id]) continue;
    for (const NodeId input : node.inputs) all_rows[input] = true;
  }
  return all_rows;
}

class Scheduler {
 public:
  explicit Scheduler(const Graph& graph)
      : nodes_(graph.nodes),
        all_rows_(find_nodes_with_all_rows(graph)),
        step_of_(nodes_.size()),
        readers_(nodes_.size()) {
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      for (const NodeId input : nodes_[id].inputs) readers_[input].push_back(id);
    }
  }

  std::vector<Step> run() && {
    const auto last = static_cast<NodeId>(nodes_.size() - 1);
    for (NodeId id = 0; id <= last; ++id) {
      schedule(id);
      if (!is<op::Linear>(nodes_[id])) continue;
      for (const NodeId sibling : readers_[nodes_[id].inputs[0]]) {
        if (sibling != last && is<op::Linear>(nodes_[sibling])) schedule(sibling);
      }
    }
    steps_.resize(step_with_output_rows(last) + 1);
    return std::move(steps_);
  }

 private:
  void schedule(NodeId id) {
    if (step_of_[id]) return;
    Step step{nodes_[id], !all_rows_[id], 0, id};
    for (NodeId& input : step.inputs) input = step.outputs_only ? step_with_output_rows(input) : step_of(input);
    // The rows were dropped earlier than the graph asked.
    step_of_[id] = is<op::SelectOutputs>(step) ? step.inputs[0] : append(std::move(step));
  }

  NodeId step_of(NodeId id) const { return step_of_[id].value_or(0); }

  NodeId step_with_output_rows(NodeId id) {
    const NodeId source = step_of(id);
    if (steps_[source].outputs_only) return source;
    const auto selects_it = [&](const Step& step) { return is<op::SelectOutputs>(step) && step.inputs[0] == source; };
    const auto found = std::ranges::find_if(steps_, selects_it);
    if (found != steps_.end()) return static_cast<NodeId>(found - steps_.begin());
    return append({{op::SelectOutputs{}, {source}, nodes_[id].width}, true, 0});
  }

  NodeId append(Step step) {
    steps_.push_back(std::move(step));
    return static_cast<NodeId>(steps_.size() - 1);
  }

  const std::vector<Node>& nodes_;
  std::vector<bool> all_rows_;
  std::vector<std::optional<NodeId>> step_of_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<Step> steps_;
};

void assign_buffers(Plan& plan) {
  std::vector<size_t> reads_left(plan.steps.size());
  for (const Step& step : plan.steps) {
    for (const NodeId input : step.inputs) ++reads_left[input];
  }
  std::vector<uint32_t> unused;
  for (size_t index = 0; index + 1 < plan.steps.size(); ++index) {
    Step& step = plan.steps[index];
    // The latest to be freed is the likeliest to be in the processor's cache.
    const auto fit = std::find_if(unused.rbegin(), unused.rend(),
                                  [&](uint32_t buffer) { return plan.buffer_widths[buffer] == step.width; });
    if (fit == unused.rend()) {
      step.buffer = static_cast<uint32_t>(plan.buffer_widths.size());
      plan.buffer_widths.push_back(step.width);
    } else {
      step.buffer = *fit;
      std::erase(unused, step.buffer);
    }
    for (const NodeId input : step.inputs) {
      if (--reads_left[input] == 0) unused.push_back(plan.steps[input].buffer);
    }
  }
}

}  // namespace

Plan make_plan(const Graph& graph) {
  Plan plan{.steps = Scheduler(graph).run()};
  assign_buffers(plan);
  return plan;
}

}  // namespace weft::cpu
