#include "quantize/network.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "cpu/row_ops.h"

namespace weft::fitting {
namespace {

struct Forward {
  const Network& network;
  const Node& node;
  const Inputs& inputs;

  Dense by_rows(const std::function<void(size_t row, float* output)>& compute) const {
    Dense output = Dense::uninitialized(network.batch.rows(), node.width);
    for_each(network.pool, output.rows, [&](size_t row) { compute(row, &output(row, 0)); });
    return output;
  }

  Dense vector(std::optional<WeightId> id) const { return id ? read_rows(network.tensor(*id)) : Dense(); }

  Dense operator()(const op::Embed& embed) const {
    const auto& entries = embed.by == op::Embed::By::token ? network.batch.tokens : network.batch.positions;
    Dense output = Dense::uninitialized(entries.size(), node.width);
    for (size_t row = 0; row < output.rows; ++row) {
      copy(read_rows(network.tensor(embed.table), entries[row], 1), output.row_range(row, 1));
    }
    return output;
  }

  Dense operator()(const op::Norm& norm) const {
    const Dense weights = vector(norm.scale);
    const Dense bias = vector(norm.bias);
    return by_rows(
        [&](size_t row, float* to) { cpu::normalize(norm, {weights.data, bias.data}, inputs[0].row(row), to); });
  }

  Dense operator()(const op::Linear& linear) const {
    const Dense bias =
        linear.bias ? Dense(vector(linear.bias).column_range(linear.first_row, node.width)) : Dense(1, node.width);
    Dense output = by_rows([&](size_t, float* to) { std::ranges::copy(bias.values(), to); });
    network.for_each_slab(node, [&](View weights, size_t first) {
      add_product(output.column_range(first, weights.rows), {inputs[0], weights.transposed()}, &network.pool);
    });
    return output;
  }

  Dense operator()(const op::Rope& rope) const { return network.rotated(rope, inputs[0], false); }
  Dense operator()(const op::Attention& attention) const { return attend(network, attention, inputs); }
  Dense operator()(op::SelectOutputs /*all of them*/) const { return Dense(inputs[0]); }

  Dense operator()(op::Activation activation) const {
    return by_rows([&](size_t row, float* to) { cpu::activate(activation, inputs[0].row(row), to); });
  }
  Dense operator()(const op::Convolution& convolution) const {
    return convolve(network, convolution, inputs[0], false);
  }
  Dense operator()(const op::DeltaRule& rule) const { return apply_delta_rule(network, rule, inputs); }
  Dense operator()(op::Softcap softcap) const {
    return by_rows([&](size_t row, float* to) { cpu::softcap(softcap.limit, inputs[0].row(row), to); });
  }
  Dense operator()(const op::Scale& scale) const {
    const float factor = network.factor_of(scale);
    return by_rows([&](size_t row, float* to) { cpu::multiply(inputs[0].row(row), factor, to); });
  }
  Dense operator()(const op::Slice& slice) const {
    return by_rows([&](size_t row, float* to) {
      for (uint32_t i = 0; i < node.width; ++i) to[i] = inputs[0](row, slice.source(i));
    });
  }
  Dense operator()(op::Add /*op*/) const {
    return by_rows([&](size_t row, float* to) { cpu::add(inputs[0].row(row), &inputs[1](row, 0), to); });
  }
  Dense operator()(op::Multiply /*op*/) const {
    return by_rows([&](size_t row, float* to) { cpu::multiply(inputs[0].row(row), &inputs[1](row, 0), to); });
  }
};

void decode_rows(const StoredTensor& tensor, size_t first, View rows) {
  const Format& format = format_of(tensor.type);
  const uint64_t row_bytes = format.bytes(rows.columns);
  cpu::Buffer memory;
  const std::span stored(memory.reserve<std::byte>(rows.rows * row_bytes), rows.rows * row_bytes);
  tensor.bytes->read(first * row_bytes, stored).get();
  format.decode(stored, {rows.data, rows.rows * rows.columns});
}

// There is no cache here, so attention that shares one also takes the keys and values that would have filled it.
std::vector<NodeId> sources_of(const Graph& graph, const Node& node) {
  const auto* attention = std::get_if<op::Attention>(&node.op);
  if (attention == nullptr || !attention->shared) return node.inputs;
  const Node& owner = *std::ranges::find_if(graph.nodes, [&](const Node& other) {
    const auto* earlier = std::get_if<op::Attention>(&other.op);
    return earlier != nullptr && earlier->cache_slot == attention->cache_slot;
  });
  return {node.inputs[0], owner.inputs[1], owner.inputs[2]};
}

Inputs inputs_of(std::span<const NodeId> sources, const Run& run) {
  Inputs inputs;
  for (const NodeId input : sources) inputs.push_back(run[input]);
  return inputs;
}

}  // namespace

Batch::Batch(std::span<const std::vector<Token>> passages) {
  for (const std::vector<Token>& passage : passages) {
    tokens.insert(tokens.end(), passage.begin(), passage.end());
    for (uint32_t position = 0; position < passage.size(); ++position) positions.push_back(position);
    starts.push_back(tokens.size());
  }
}

Dense read_rows(const StoredTensor& tensor, size_t first, size_t count) {
  const size_t rows = tensor.shape.size() == 1 ? 1 : tensor.shape[0];
  Dense values = Dense::uninitialized(std::min(count, rows - first), tensor.shape.back());
  decode_rows(tensor, first, values);
  return values;
}

void Network::for_each_slab(const Node& product, const std::function<void(View, size_t)>& body) const {
  constexpr size_t kSlabRows = 3072, kShareRows = 64;
  const auto& linear = std::get<op::Linear>(product.op);
  const StoredTensor& matrix = tensor(linear.matrix);
  const Dense memory = Dense::uninitialized(std::min<size_t>(kSlabRows, product.width), matrix.shape[1]);
  for (size_t first = 0; first < product.width; first += kSlabRows) {
    const View slab = memory.row_range(0, product.width - first);
    for_each(pool, divide_up(slab.rows, kShareRows), [&](size_t share) {
      decode_rows(matrix, linear.first_row + first + share * kShareRows,
                  slab.row_range(share * kShareRows, kShareRows));
    });
    body(slab, first);
  }
}

float Network::factor_of(const op::Scale& scale) const {
  return scale.factor * (scale.weight ? read_rows(tensor(*scale.weight))(0, 0) : 1);
}

Dense Network::rotated(const op::Rope& rope, View values, bool back) const {
  const Dense rotations(std::ranges::max(batch.positions) + 1, 2 * size_t{rope.head_size});
  for_each(pool, rotations.rows, [&](size_t position) {
    cpu::write_rotation(rope, position, &rotations(position, 0));
    if (back) scale(rotations.row(position).subspan(rope.head_size), -1);  // the sines
  });
  Dense output = Dense::uninitialized(values.rows, values.columns);
  for_each(pool, values.rows, [&](size_t row) {
    cpu::rotate(rope, &rotations(batch.positions[row], 0), values.row(row), &output(row, 0));
  });
  return output;
}

Run::Run(Network network, Keep keep)
    : network_(network), values_(network.graph.nodes.size()), last_readers_(values_.size()) {
  for (NodeId id = 0; id < values_.size() && keep == Keep::until_read; ++id) {
    for (const NodeId input : sources_of(network.graph, network.graph.nodes[id])) last_readers_[input] = id;
  }
}

void Run::advance(NodeId last) {
  for (; next_ <= last; ++next_) {
    const Node& node = network_.graph.nodes[next_];
    const std::vector<NodeId> sources = sources_of(network_.graph, node);
    values_[next_] = std::visit(Forward{network_, node, inputs_of(sources, *this)}, node.op);
    for (const NodeId input : sources) {
      if (last_readers_[input] == next_) values_[input] = {};
    }
  }
}

void Run::propagate_back(Dense gradient, const std::function<void(NodeId, const Dense&)>& visit) {
  std::vector<Dense> gradients(values_.size());
  gradients.back() = std::move(gradient);
  for (NodeId id = values_.size(); id-- > 0;) {
    const Node& node = network_.graph.nodes[id];
    visit(id, gradients[id]);
    values_[id] = {};
    const std::vector<NodeId> sources = sources_of(network_.graph, node);
    std::vector<Dense> shares = differentiate(network_, node, inputs_of(sources, *this), std::move(gradients[id]));
    for (size_t i = 0; i < shares.size(); ++i) {
      Dense& total = gradients[sources[i]];
      if (total.empty()) {
        total = std::move(shares[i]);
      } else {
        add_scaled(total.values(), shares[i].values(), 1);
      }
    }
  }
}

void softmax(std::span<float> values, float factor) {
  cpu::exponentiate(values, factor);
  scale(values, 1 / cpu::sum(values));
}

}  // namespace weft::fitting
