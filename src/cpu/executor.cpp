#include "cpu/executor.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>

#include "cpu/attention.h"
#include "cpu/dense_product.h"
#include "cpu/exact_product.h"
#include "cpu/grid_packing.h"
#include "cpu/grid_product.h"
#include "cpu/packing.h"
#include "cpu/row_ops.h"

namespace weft::cpu {
namespace {

std::span<const float> row_of(Activations activations, size_t row) { return {activations.row(row), activations.width}; }

}  // namespace

Executor::Executor(const Graph& graph, const Weights& weights, KvCache& cache, Workspace& workspace)
    : weights_(weights),
      cache_(cache),
      workspace_(workspace),
      plan_(make_plan(graph)),
      buffers_(plan_.buffer_widths.size()) {}

void Executor::run(std::span<const Row> rows, float* logits, std::vector<KernelTime>* times) {
  rows_ = rows;
  output_rows_.clear();
  std::ranges::copy_if(rows, std::back_inserter(output_rows_), &Row::output);
  accesses_ = cache_.history().advance(rows);
  logits_ = logits;
  for (size_t i = 0; i < buffers_.size(); ++i)
    buffers_[i].reserve<float>(uint64_t{plan_.buffer_widths[i]} * rows.size());
  for (Rotations& kind : rotations_) kind.factors.clear();

  using Clock = std::chrono::steady_clock;
  for (size_t index = 0; index < plan_.steps.size();) {
    const Step& step = plan_.steps[index];
    const std::span<const Step> batch = batch_from(step);
    index += batch.size();
    if (result(step).rows == 0) continue;
    const Clock::time_point start = times != nullptr ? Clock::now() : Clock::time_point();
    std::visit([&](const auto& op) { run(op, step); }, step.op);
    if (times != nullptr) record(batch, std::chrono::duration<double>(Clock::now() - start).count(), *times);
    for (const Step& done : batch) {
      if (observer_ && done.node) observer_(*done.node, {result(done).data, result(done).size()});
    }
  }
}

uint64_t Executor::scratch_bytes() const {
  uint64_t bytes = workspace_.scratch.bytes();
  for (const Buffer& buffer : buffers_) bytes += buffer.bytes();
  return bytes;
}

Activations Executor::result(const Step& step) const {
  return {&step == &plan_.steps.back() ? logits_ : buffers_[step.buffer].data<float>(), rows_of(step).size(),
          step.width};
}

std::span<const Step> Executor::batch_from(const Step& step) const {
  const std::span<const Step> rest(&step, &plan_.steps.back() + 1);
  const auto end = std::ranges::find_if_not(rest, [&](const Step& next) {
    return std::holds_alternative<op::Linear>(next.op) && next.inputs == step.inputs;
  });
  return rest.first(std::max<size_t>(1, static_cast<size_t>(end - rest.begin())));
}

// Calls `body(row, the row of the result)`.
template <class Body>
void Executor::for_each_row(const Step& step, const Body& body) {
  const Activations output = result(step);
  workspace_.pool.run(output.rows, kLeastShareValues / output.width, [&](Range range) {
    for (size_t row = range.begin; row < range.end; ++row) body(row, output.row(row));
  });
}

void Executor::run(const op::Embed& embed, const Step& step) {
  const Matrix& table = weights_.table(embed);
  for_each_row(step, [&](size_t row, float* output) {
    decode_row(table, embed.by == op::Embed::By::token ? rows_[row].token : rows_[row].position, output);
  });
}

void Executor::run(const op::Norm& norm, const Step& step) {
  const NormWeights weights{vector(norm.scale), vector(norm.bias)};
  const Activations x = input(step);
  for_each_row(step, [&](size_t row, float* output) { normalize(norm, weights, row_of(x, row), output); });
}

void Executor::run(const op::Linear& /*linear*/, const Step& step) {
  const std::span<const Step> batch = batch_from(step);
  products_.clear();
  for (const Step& member : batch) {
    const Matrix& matrix = weights_.matrix(std::get<op::Linear>(member.op), member.width);
    if (matrix.packed && matrix.format->block_values == 1) {
      const Activations x = input(step);
      multiply_dense({{Element::f32, reinterpret_cast<const std::byte*>(x.data), x.rows},
                      {element_of(matrix.format->type), matrix.data, matrix.outputs},
                      matrix.inputs,
                      result(member).data},
                     workspace_);
    } else if (matrix.packed && uses_grid_layout(*matrix.format)) {
      multiply_grid({matrix, result(member).data}, input(step), workspace_);
    } else if (matrix.packed) {
      products_.push_back({matrix, result(member).data});
    } else {
      multiply_exact(matrix, input(step), result(member).data, workspace_);
    }
  }
  multiply_int8(products_, input(step), workspace_);

  for (const Step& member : batch) {
    const auto& linear = std::get<op::Linear>(member.op);
    if (!linear.bias) continue;
    const std::span bias(weights_.vector(*linear.bias) + linear.first_row, member.width);
    for_each_row(member, [&](size_t /*row*/, float* output) { add(bias, output, output); });
  }
}

const float* Executor::rotations(const op::Rope& rope, const Step& step) {
  const std::span<const Row> rows = rows_of(step);
  auto kind = std::ranges::find_if(rotations_, [&](const Rotations& other) {
    return *other.rope == rope && other.outputs_only == step.outputs_only;
  });
  if (kind == rotations_.end()) kind = rotations_.insert(kind, {&rope, step.outputs_only, {}});
  if (kind->factors.empty()) {
    const size_t stride = size_t{2} * rope.head_size;
    kind->factors.resize(rows.size() * stride);
    for (size_t row = 0; row < rows.size(); ++row)
      write_rotation(rope, rows[row].position, &kind->factors[row * stride]);
  }
  return kind->factors.data();
}

void Executor::run(const op::Rope& rope, const Step& step) {
  const float* factors = rotations(rope, step);
  const Activations x = input(step);
  for_each_row(step, [&](size_t row, float* output) {
    rotate(rope, factors + 2 * row * rope.head_size, row_of(x, row), output);
  });
}

void Executor::run(const op::Attention& attention, const Step& step) {
  const auto stored = [&](size_t index) { return attention.shared ? Activations{} : input(step, index); };
  attend({attention, rows_of(step), input(step, 0), stored(1), stored(2), result(step)}, cache_, workspace_);
}

template <class Body>
void Executor::recur(uint32_t state_slot, size_t first, std::span<float> state, const Body& body) {
  for (size_t row = 0; row < rows_.size(); ++row) {
    const auto [run_start, load, store] = accesses_[row];
    const auto copy = [&](uint32_t index) { return cache_.state(rows_[row].sequence, state_slot, index) + first; };
    if (row == run_start && load == History::kNoCopy) std::ranges::fill(state, 0.0F);
    if (row == run_start && load != History::kNoCopy) std::copy_n(copy(load), state.size(), state.data());
    body(row, state.data());
    if (store != History::kNoCopy) std::ranges::copy(state, copy(store));
  }
}

void Executor::run(const op::Convolution& convolution, const Step& step) {
  const std::span filter(weights_.vector(convolution.filter), size_t{step.width} * convolution.taps);
  const std::span state(workspace_.scratch.reserve<float>(state_values(step)), state_values(step));
  recur(convolution.state_slot, 0, state, [&](size_t row, float* earlier) {
    convolve(row_of(input(step), row), filter, earlier, result(step).row(row));
  });
}

void Executor::run(const op::DeltaRule& rule, const Step& step) {
  const size_t values = size_t{rule.head_size} * rule.head_size;
  auto* states = workspace_.scratch.reserve<float>(values * workspace_.pool.threads());
  const std::array weights = {weights_.vector(rule.rates), weights_.vector(rule.offsets)};
  workspace_.pool.run(rule.value_heads, 1, [&](Range range) {
    for (size_t head = range.begin; head < range.end; ++head) {
      recur(rule.state_slot, head * values, {states + range.thread * values, values}, [&](size_t row, float* state) {
        const DeltaInputs inputs(rule, head,
                                 {input(step, 0).row(row), input(step, 1).row(row), input(step, 2).row(row)}, weights);
        apply_delta(inputs, state, result(step).row(row) + head * rule.head_size);
      });
    }
  });
}

void Executor::run(op::Softcap cap, const Step& step) {
  const Activations x = input(step);
  for_each_row(step, [&](size_t row, float* output) { softcap(cap.limit, row_of(x, row), output); });
}

void Executor::run(const op::Scale& scale, const Step& step) {
  const float factor = scale.factor * (scale.weight ? *vector(scale.weight) : 1);
  const Activations x = input(step);
  for_each_row(step, [&](size_t row, float* output) { multiply(row_of(x, row), factor, output); });
}

void Executor::run(const op::Slice& slice, const Step& step) {
  const Activations x = input(step);
  for_each_row(step, [&](size_t row, float* output) {
    for (uint32_t i = 0; i < step.width; i += slice.run)
      std::copy_n(x.row(row) + slice.source(i), slice.run, output + i);
  });
}

void Executor::run(op::Activation activation, const Step& step) {
  const Activations x = input(step);
  for_each_row(step, [&](size_t row, float* output) { activate(activation, row_of(x, row), output); });
}

void Executor::run(op::Add /*add*/, const Step& step) {
  const Activations left = input(step, 0);
  const Activations right = input(step, 1);
  for_each_row(step, [&](size_t row, float* output) { add(row_of(left, row), right.row(row), output); });
}

void Executor::run(op::Multiply /*multiply*/, const Step& step) {
  const Activations left = input(step, 0);
  const Activations right = input(step, 1);
  for_each_row(step, [&](size_t row, float* output) { multiply(row_of(left, row), right.row(row), output); });
}

void Executor::run(op::SelectOutputs /*select*/, const Step& step) {
  const Activations x = input(step);
  float* output = result(step).data;
  for (size_t row = 0; row < x.rows; ++row) {
    if (rows_[row].output) output = std::copy_n(x.row(row), x.width, output);
  }
}

void Executor::record(std::span<const Step> batch, double seconds, std::vector<KernelTime>& times) const {
  static constexpr std::array kNames = {"embed",      "norm",  "linear",      "rope",           "attention",
                                        "activation", "add",   "multiply",    "select_outputs", "softcap",
                                        "scale",      "slice", "convolution", "delta_rule"};
  static_assert(kNames.size() == std::variant_size_v<Op>);
  const Step& first = batch.front();
  std::string name = kNames[first.op.index()];
  uint64_t bytes = 0;
  uint64_t operations = 0;
  for (size_t i = 0; i < first.inputs.size(); ++i) bytes += input(first, i).size() * sizeof(float);

  for (const Step& step : batch) {
    const uint64_t values = result(step).size();
    bytes += values * sizeof(float);
    if (const auto* linear = std::get_if<op::Linear>(&step.op)) {
      const Matrix& matrix = weights_.matrix(*linear, step.width);
      name += (&step == &first ? " " + std::to_string(matrix.inputs) + "x" : "+") + std::to_string(matrix.outputs);
      bytes += uint64_t{matrix.outputs} * matrix.row_bytes();
      operations += 2 * values * matrix.inputs;
    } else if (const auto* attention = std::get_if<op::Attention>(&step.op)) {
      const uint64_t position_bytes =
          static_cast<uint64_t>(cache_.type()) * 2 * attention->kv_heads * attention->head_size;
      const std::span<const Row> rows = rows_of(step);
      for (size_t r = 0; r < rows.size(); ++r) {
        const uint64_t visible = std::min(rows[r].position, attention->window - 1) + uint64_t{1};  // 0 wraps to "all"
        operations += 4 * visible * step.width;
        bytes += (r > 0 && rows[r].sequence == rows[r - 1].sequence ? 1 : visible) * position_bytes;
      }
    } else {
      operations += values + uint64_t{2} * result(step).rows * state_values(step);
      bytes += 2 * sizeof(float) * state_values(step);
    }
  }

  auto time = std::ranges::find(times, name, &KernelTime::name);
  if (time == times.end()) time = times.insert(time, {.name = name});
  time->calls += 1;
  time->seconds += seconds;
  time->bytes += bytes;
  time->operations += operations;
}

}  // namespace weft::cpu
