#include "graph/scope.h"

#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace weft {

struct Recording {
  Graph graph;
  std::map<std::string, WeightId> weight_ids;
  uint32_t cache_slots = 0;
  uint32_t state_slots = 0;

  Tensor add(Op op, std::vector<NodeId> inputs, uint32_t width) {
    graph.nodes.push_back({std::move(op), std::move(inputs), width});
    return {this, static_cast<NodeId>(graph.nodes.size() - 1)};
  }
};

namespace {

// Sizes from files are checked before a graph is recorded, so a failure here is a mistake in the calling code.
void require(bool condition, const char* mistake) {
  if (!condition) throw std::logic_error(mistake);
}

Tensor unary(Op op, Tensor x) { return x.recording->add(std::move(op), {x.id}, x.width()); }

Tensor binary(Op op, Tensor a, Tensor b) {
  require(a.width() == b.width(), "the operands differ in width");
  return a.recording->add(std::move(op), {a.id, b.id}, a.width());
}

}  // namespace

uint32_t Tensor::width() const { return recording->graph.nodes[id].width; }

Scope::Scope() : recording_(std::make_shared<Recording>()) {}

Scope Scope::layer(uint32_t index) const {
  Scope inner = *this;
  inner.prefix_ += "blk." + std::to_string(index) + ".";
  return inner;
}

const Graph& Scope::graph() const { return recording_->graph; }

WeightId Scope::declare(std::string_view name, std::string_view suffix, std::vector<uint64_t> shape) const {
  std::vector<Weight>& weights = recording_->graph.weights;
  const auto [entry, is_new] = recording_->weight_ids.try_emplace(std::string(prefix_).append(name).append(suffix),
                                                                  static_cast<WeightId>(weights.size()));
  if (is_new) {
    weights.push_back({entry->first, std::move(shape)});
  } else {
    require(weights[entry->second].shape == shape, "a weight is used in two shapes");
  }
  return entry->second;
}

Tensor Scope::embed(std::string_view name, uint32_t entries, uint32_t width, op::Embed::By by) const {
  return recording_->add(op::Embed{declare(name, ".weight", {entries, width}), by}, {}, width);
}

Tensor Scope::rms_norm(std::string_view name, Tensor x, float epsilon) const {
  return unary(op::Norm{.scale = declare(name, ".weight", {x.width()}), .epsilon = epsilon, .centered = false}, x);
}

Tensor Scope::layer_norm(std::string_view name, Tensor x, float epsilon) const {
  return unary(op::Norm{.scale = declare(name, ".weight", {x.width()}),
                        .bias = declare(name, ".bias", {x.width()}),
                        .epsilon = epsilon,
                        .centered = true},
               x);
}

Tensor Scope::head_norm(std::string_view name, Tensor x, uint32_t head_size, float epsilon) const {
  const Tensor normed = unscaled_head_norm(x, head_size, epsilon);
  std::get<op::Norm>(recording_->graph.nodes[normed.id].op).scale = declare(name, ".weight", {head_size});
  return normed;
}

Tensor Scope::scale(std::string_view name, Tensor x) const {
  return unary(op::Scale{1, declare(name, ".weight", {1})}, x);
}

Tensor Scope::convolution(std::string_view name, Tensor x, uint32_t taps) const {
  require(taps > 1, "a convolution has too few taps");
  const WeightId filter = declare(name, ".weight", {x.width(), taps});
  recording_->graph.weights[filter].filter = true;
  return unary(op::Convolution{filter, taps, recording_->state_slots++}, x);
}

Tensor Scope::delta_rule(Tensor queries_keys_values, Tensor a, Tensor b, uint32_t head_size) const {
  const uint32_t heads = a.width();
  const uint32_t key_heads = (queries_keys_values.width() / head_size - heads) / 2;
  require(b.width() == heads && queries_keys_values.width() == (2 * key_heads + heads) * head_size,
          "queries, keys and values do not divide into heads");
  const op::DeltaRule rule{key_heads,
                           heads,
                           head_size,
                           declare("ssm_a", "", {heads}),
                           declare("ssm_dt", ".bias", {heads}),
                           recording_->state_slots++};
  return recording_->add(rule, {queries_keys_values.id, a.id, b.id}, heads * head_size);
}

Tensor Scope::linear(std::string_view name, Tensor x, uint32_t outputs, Bias bias) const {
  return stacked_linears(name, x, {&outputs, 1}, bias).front();
}

std::vector<Tensor> Scope::stacked_linears(std::string_view name, Tensor x, std::span<const uint32_t> outputs,
                                           Bias bias) const {
  const uint64_t rows = std::accumulate(outputs.begin(), outputs.end(), uint64_t{0});
  op::Linear product{.matrix = declare(name, ".weight", {rows, x.width()}), .first_row = 0};
  if (bias == Bias::yes) product.bias = declare(name, ".bias", {rows});
  std::vector<Tensor> results;
  for (const uint32_t width : outputs) {
    results.push_back(recording_->add(product, {x.id}, width));
    product.first_row += width;
  }
  return results;
}

Tensor attention(Tensor queries, Tensor keys, Tensor values, const AttentionOptions& options) {
  require(
      keys.width() == values.width() && keys.width() % options.head_size == 0 && queries.width() % keys.width() == 0,
      "queries, keys and values do not divide into heads");
  Recording& recording = *queries.recording;
  const op::Attention attend{
      .heads = queries.width() / options.head_size,
      .kv_heads = keys.width() / options.head_size,
      .head_size = options.head_size,
      .scale = options.scale != 0 ? options.scale : 1 / std::sqrt(static_cast<float>(options.head_size)),
      .window = options.window,
      .cache_slot = recording.cache_slots++};
  return recording.add(attend, {queries.id, keys.id, values.id}, queries.width());
}

Tensor shared_attention(Tensor queries, Tensor earlier) {
  require(queries.width() == earlier.width(), "attention that shares a cache has other heads");
  op::Attention attend = std::get<op::Attention>(earlier.recording->graph.nodes[earlier.id].op);
  attend.shared = true;
  return unary(attend, queries);
}

Tensor rope(Tensor x, op::Rope rotation) {
  require(x.width() % rotation.head_size == 0 && 2 * rotation.frequencies.size() <= rotation.head_size,
          "the rotation does not fit the heads");
  return unary(std::move(rotation), x);
}

Tensor unscaled_head_norm(Tensor x, uint32_t head_size, float epsilon) {
  require(x.width() % head_size == 0, "the norm does not fit the heads");
  return unary(op::Norm{.epsilon = epsilon, .centered = false, .head_size = head_size}, x);
}

Tensor slice(Tensor x, uint32_t size, uint32_t index, uint32_t among) {
  require(index < among && x.width() % (size * among) == 0, "the pieces do not fit the row");
  return x.recording->add(op::Slice{index * size, size, among * size}, {x.id}, x.width() / among);
}

Tensor softcap(Tensor x, float limit) { return unary(op::Softcap{limit}, x); }
Tensor sigmoid(Tensor x) { return unary(op::Activation::sigmoid, x); }
Tensor silu(Tensor x) { return unary(op::Activation::silu, x); }
Tensor gelu_tanh(Tensor x) { return unary(op::Activation::gelu_tanh, x); }
Tensor select_outputs(Tensor x) { return unary(op::SelectOutputs{}, x); }
Tensor operator*(Tensor x, float factor) { return unary(op::Scale{factor}, x); }
Tensor operator+(Tensor a, Tensor b) { return binary(op::Add{}, a, b); }
Tensor operator*(Tensor a, Tensor b) { return binary(op::Multiply{}, a, b); }

}  // namespace weft
