#include "validate/layers.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "cpu/cpu_backend.h"

namespace weft::validate {
namespace {

// Every node's values are held for this many tokens.
constexpr size_t kChunkTokens = 32;

std::optional<WeightId> weight_of(const Node& node) {
  if (const auto* embed = std::get_if<op::Embed>(&node.op)) return embed->table;
  if (const auto* norm = std::get_if<op::Norm>(&node.op)) return norm->scale;
  if (const auto* linear = std::get_if<op::Linear>(&node.op)) return linear->matrix;
  return std::nullopt;
}

bool built_alike(const Graph& a, const Graph& b) {
  return std::ranges::equal(a.nodes, b.nodes, [](const Node& x, const Node& y) {
    return x.op.index() == y.op.index() && x.inputs == y.inputs && x.width == y.width;
  });
}

// Summed over the rows. A row that should be zero counts as wholly wrong if it is not.
double relative_errors(std::span<const float> values, std::span<const float> expected, size_t width) {
  double sum = 0;
  for (size_t row = 0; row < values.size(); row += width) {
    double distance = 0, length = 0;
    for (size_t i = row; i < row + width; ++i) {
      const double difference = double{values[i]} - expected[i];
      distance += difference * difference;
      length += double{expected[i]} * expected[i];
    }
    if (distance != 0) sum += std::sqrt(distance / (length > 0 ? length : distance));
  }
  return sum;
}

// By node.
struct NodeErrors {
  std::vector<double> own;
  std::vector<double> accumulated;
};

// The model runs as two sequences. One is left alone; in the other each result is replaced by the source's.
NodeErrors measure(const Model& source, const Model& model, std::span<const Token> tokens, uint32_t threads) {
  constexpr SequenceId kFree = 0, kCorrected = 1;
  const std::vector<Node>& nodes = model.graph.nodes;
  NodeErrors errors{std::vector<double>(nodes.size()), std::vector<double>(nodes.size())};
  std::vector<std::vector<float>> expected(nodes.size());
  SequenceId running = kFree;

  const auto record = [&](NodeId node, std::span<float> values) {
    expected[node].assign(values.begin(), values.end());
  };
  const auto compare = [&](NodeId node, std::span<float> values) {
    const double error =
        relative_errors(values, expected[node], nodes[node].width) / static_cast<double>(tokens.size());
    (running == kFree ? errors.accumulated : errors.own)[node] += error;
    if (running == kCorrected) std::ranges::copy(expected[node], values.begin());
  };
  const auto load = [&](const Model& which, const cpu::Observer& observer) {
    const cpu::Options options{.tier = KernelTier::portable, .threads = threads, .observer = observer};
    return cpu::load_backend(which.graph, which.tensors, options).get();
  };
  const auto recorded = load(source, record), compared = load(model, compare);

  for (size_t first = 0; first < tokens.size(); first += kChunkTokens) {
    const auto run = [&](Backend& backend, SequenceId sequence) {
      running = sequence;
      std::vector<Row> rows;
      for (size_t i = first; i < std::min(first + kChunkTokens, tokens.size()); ++i) {
        rows.push_back({tokens[i], sequence, static_cast<uint32_t>(i), true});
      }
      backend.logits(rows).get();
    };
    run(*recorded, kFree);
    run(*compared, kFree);
    run(*compared, kCorrected);
  }
  return errors;
}

// "blk.3.attn_q.weight" gives "blk.3", and "output_norm.weight" gives "output_norm".
std::string layer_of(const std::string& weight) {
  return weight.substr(0, weight.find('.', weight.starts_with("blk.") ? 4 : 0));
}

}  // namespace

std::vector<LayerError> compare_layers(const Model& source, const Model& model, std::span<const Token> tokens,
                                       uint32_t threads) {
  const Graph& graph = model.graph;
  if (!built_alike(source.graph, graph)) return {};
  const NodeErrors errors = measure(source, model, tokens, threads);
  std::vector<LayerError> layers;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (const std::optional<WeightId> weight = weight_of(graph.nodes[id])) {
      const std::string& name = graph.weights[*weight].name;
      if (!std::isfinite(errors.own[id])) fail(ErrorKind::numeric, "tensor {} gives values that are not finite", name);
      const std::string layer =
          graph.nodes[id].width == graph.vocabulary() && id + 2 >= graph.nodes.size() ? "logits" : layer_of(name);
      if (layers.empty() || layers.back().name != layer) layers.push_back({layer});
      std::vector<TensorError>& tensors = layers.back().tensors;
      if (tensors.empty() || tensors.back().name != name) tensors.push_back({name, 0});
      tensors.back().error = std::max(tensors.back().error, errors.own[id]);  // a stacked matrix serves several nodes
    }
    if (!std::holds_alternative<op::SelectOutputs>(graph.nodes[id].op)) layers.back().error = errors.accumulated[id];
  }
  return layers;
}

}  // namespace weft::validate
