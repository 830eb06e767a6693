#include "webgpu/planner.h"

#include <algorithm>
#include <format>
#include <map>

#include "base/error.h"

namespace weft::gpu {
namespace {

constexpr uint32_t kCopyThreads = 64;

// Plans stages in order, keeping each value's buffer until its last use.
class StepPlanner {
 public:
  StepPlanner(Planner& planner, const StepShape& shape) : planner_(planner), shape_(shape) {}

  std::optional<Activation> run(std::span<const Stage> stages) {
    std::map<NodeId, const Stage*> last_user;
    for (const Stage& stage : stages) {
      for (const NodeId input : stage.inputs()) last_user[input] = &stage;
    }
    for (const Stage& stage : stages) {
      if (stage.outputs_only && shape_.outputs == 0) continue;
      planner_.selected = stage.outputs_only && shape_.selects;
      const Activation output = planner_.activation(planner_.selected ? shape_.outputs : shape_.rows, stage.width);
      std::visit([&](const auto& work) { add(work, output); }, stage.work);
      values_.emplace(std::pair(stage.output, planner_.selected), output);
      std::erase_if(values_, [&](const auto& value) { return last_user[value.first.first] == &stage; });
    }
    planner_.selected = shape_.selects;
    return shape_.outputs ? std::optional(value(stages.back().output)) : std::nullopt;
  }

 private:
  // The node's value, for the rows that the current stage runs on.
  Activation value(NodeId id) {
    if (const auto found = values_.find({id, planner_.selected}); found != values_.end()) return found->second;
    const Activation& all = values_.at({id, false});
    const Activation selected = planner_.activation(shape_.outputs, all.width);
    planner_
        .launch("select outputs", "select_outputs", kCopyThreads,
                {divide_up(all.quads(), kCopyThreads), selected.rows, 1})
        .set({{"QUADS", all.quads()}})
        .bind({{"input", all.binding()}, {"output", selected.binding()}})
        .cost.bytes = 2 * selected.size_bytes();
    return values_.emplace(std::pair(id, true), selected).first->second;
  }

  std::optional<Activation> value(std::optional<NodeId> id) { return id ? std::optional(value(*id)) : std::nullopt; }

  void add(const stage::Lookup& lookup, const Activation& output) {
    const std::optional<Activation> addend = value(lookup.addend);
    for (const Slab& slab : planner_.weights.matrix(lookup.table).slabs) {
      Launch& launch =
          planner_.launch("lookup", "lookup", kCopyThreads, {divide_up(slab.octets, kCopyThreads), output.rows, 1});
      launch
          .set({{"BY_TOKEN", lookup.by == op::Embed::By::token},
                {"SCALE", lookup.scale},
                {"ADDEND", addend.has_value()}})
          .bind({{"addend", addend.value_or(output).binding()}, {"output", output.binding()}})
          .cost.bytes = output.size_bytes();
      slab.supply(launch);
    }
  }

  void add(const stage::Normalize& normalize, const Activation& output) {
    const op::Norm& norm = normalize.norm;
    const Activation input = value(normalize.input);
    if (norm.centered || norm.bias) return plan_normalize(planner_, norm, input, output);

    const std::optional<Activation> addend = value(normalize.addend);
    const op::Scale scale = normalize.scale.value_or(op::Scale{1});
    const uint32_t width = norm.head_size > 0 ? norm.head_size : input.width;
    const uint32_t quads = padded(width) / 4, heads = input.width / width, threads = std::min(quads, 256U);
    Launch& launch = planner_.launch(std::format("norm {}", width), "norm_rows", threads, {heads, input.rows, 1});
    launch.sum(1, threads)
        .set({{"HEADS", heads},
              {"WIDTH", width},
              {"QUADS", quads},
              {"LOADS", divide_up(quads, threads)},
              {"EPSILON", norm.epsilon},
              {"NORM_SCALE", norm.scale.has_value()},
              {"ADDEND", addend.has_value()},
              {"SCALE", scale.factor},
              {"WEIGHTED", scale.weight.has_value()}})
        .bind({{"input", input.binding()}, {"addend", addend.value_or(output).binding()}, {"output", output.binding()}})
        .cost.bytes = (addend ? 3 : 2) * output.size_bytes();
    if (norm.scale) launch.bind({{"norm_scale", planner_.weights.vector(*norm.scale)}});
    if (scale.weight) launch.bind({{"weight", planner_.weights.vector(*scale.weight)}});
  }

  void add(const stage::Convolve& convolve, const Activation& output) {
    plan_convolution(planner_, convolve, value(convolve.input), output);
  }

  void add(const stage::Delta& delta, const Activation& output) {
    plan_delta_rule(planner_, delta.rule, {value(delta.input), value(delta.gates), output, shape_.splits == 0});
  }

  void add(const stage::Product& product, const Activation& output) {
    plan_product(planner_, product, {value(product.input), value(product.factor), value(product.addend), output});
  }

  void add(const stage::Attend& attend, const Activation& output) {
    // The outputs of a long run are not a run themselves, so they attend row by row.
    const uint32_t splits = planner_.selected && shape_.splits == 0
                                ? attention_splits(planner_.tuning, attend.attention, output.rows, kMaxRows)
                                : shape_.splits;
    plan_attention(planner_, attend.attention, {value(attend.queries), output, splits});
  }

  Planner& planner_;
  StepShape shape_;
  std::map<std::pair<NodeId, bool>, Activation> values_;
};

}  // namespace

Scratch::Lease Scratch::lease(uint32_t rows, uint64_t row_bytes) {
  const uint64_t limit = device_.capabilities().binding_bytes;
  if (rows * row_bytes > limit) {
    fail(ErrorKind::out_of_memory, "an activation of {} MB does not fit this GPU's largest buffer",
         rows * row_bytes / 1'000'000);
  }
  const Lease* best = nullptr;
  for (const Lease& buffer : buffers_) {
    const bool usable = buffer.use_count() == 1 && buffer->size_bytes() >= rows * row_bytes;
    if (usable && (!best || buffer->size_bytes() < (*best)->size_bytes())) best = &buffer;
  }
  if (best) return *best;
  // Sizes go up by factors of eight, so that steps of many lengths do not each leave buffers behind.
  uint64_t capacity = 1;
  while (capacity < rows) capacity *= 8;
  return buffers_.emplace_back(std::make_shared<Buffer>(device_, std::min(capacity * row_bytes, limit)));
}

uint64_t Scratch::size_bytes() const {
  uint64_t bytes = 0;
  for (const Lease& buffer : buffers_) bytes += buffer->size_bytes();
  return bytes;
}

std::optional<Activation> Planner::plan(std::span<const Stage> stages, const StepShape& shape) {
  return StepPlanner(*this, shape).run(stages);
}

Activation Planner::activation(uint32_t rows, uint32_t width) {
  return {scratch.lease(rows, padded(width) * sizeof(float)), rows, width};
}

Launch& Planner::supply_cache(Launch& launch, const op::Attention& attention) const {
  return cache.supply(launch, attention).set({{"SELECTED", selected}});
}

Launch& Planner::launch(std::string name, std::string_view fragment, uint32_t threads,
                        std::array<uint32_t, 3> workgroups) {
  return launches.emplace_back(
      Launch{{std::move(name)}, {{fragment}, {{"THREADS", threads}}}, step_bindings, workgroups});
}

}  // namespace weft::gpu
