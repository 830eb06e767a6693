#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace weft {

// A model is a list of ops over f32 matrices with one row per token of the step.
using NodeId = uint32_t;
using WeightId = uint32_t;

struct Weight {
  std::string name;             // GGUF's, such as "blk.0.attn_q.weight"
  std::vector<uint64_t> shape;  // [outputs, inputs], [entries, width] or [width]
  bool filter = false;          // a convolution's [channels, taps]

  // The others are small, and are kept in f32.
  bool is_matrix() const { return shape.size() == 2 && !filter; }
};

namespace op {

// Looks up each row's token, or its position, in a table. No inputs.
struct Embed {
  enum class By : uint8_t { token, position };
  WeightId table;
  By by;
};

// RMS norm, or layer norm when `centered`.
struct Norm {
  std::optional<WeightId> scale;
  std::optional<WeightId> bias;
  float epsilon;
  bool centered;
  uint32_t head_size = 0;  // if not 0, each head is normalized on its own, with the same scale

  bool operator==(const Norm&) const = default;
};

// Output i is row `first_row + i` of the matrix times the input, plus that entry of the bias.
struct Linear {
  WeightId matrix;
  std::optional<WeightId> bias;
  uint32_t first_row;
};

// In each head, turns pair i by position * frequencies[i] radians and multiplies it by `gain`. Later values are left
// alone.
struct Rope {
  enum class Pairs : uint8_t {
    adjacent,  // (2i, 2i + 1)
    halves,    // (i, i + frequencies.size())
  };
  uint32_t head_size;
  std::vector<float> frequencies;
  Pairs pairs = Pairs::adjacent;
  float gain = 1;

  bool operator==(const Rope&) const = default;
};

// Inputs: queries, keys, values. Stores each row's key and value in the cache at the row's position, then attends to
// its sequence up to that position.
struct Attention {
  uint32_t heads;
  uint32_t kv_heads;
  uint32_t head_size;
  float scale;
  uint32_t window;      // how many positions are visible, the row's own included; 0 for all
  uint32_t cache_slot;  // numbers the graph's caches from 0
  bool shared = false;  // it reads an earlier op's cache, and so has only queries as input
};

// Each channel becomes a weighted sum of its last `taps` values, the oldest first.
struct Convolution {
  WeightId filter;
  uint32_t taps;
  uint32_t state_slot;  // numbers the graph's recurrent ops from 0
};

// Gated DeltaNet. Inputs: queries, keys and values side by side; then `a` and `b`, one of each for every value head.
// Value head h has a square state S, and uses key head h % key_heads, whose q and k are scaled to unit length:
//
//   S *= exp(rates[h] * softplus(a + offsets[h]))
//   S += k * (sigmoid(b) * (v - S'k))'
//   output = S'q / sqrt(head_size)
struct DeltaRule {
  static constexpr float kEpsilon = 1e-6F;  // added to the squared lengths
  uint32_t key_heads;
  uint32_t value_heads;
  uint32_t head_size;
  WeightId rates;
  WeightId offsets;
  uint32_t state_slot;
};

enum class Activation : uint8_t { silu, gelu_tanh, sigmoid };

// limit * tanh(x / limit)
struct Softcap {
  float limit;
};

// Multiplies by `factor`, and by a weight of one value.
struct Scale {
  float factor;
  std::optional<WeightId> weight;
};

// Takes runs of `run` columns that start `pitch` apart.
struct Slice {
  uint32_t first;
  uint32_t run;
  uint32_t pitch;

  uint32_t source(uint32_t column) const { return first + column / run * pitch + column % run; }
};

struct Add {};
struct Multiply {};

// Keeps the rows whose logits were asked for. Later nodes have only those rows.
struct SelectOutputs {};

}  // namespace op

using Op = std::variant<op::Embed, op::Norm, op::Linear, op::Rope, op::Attention, op::Activation, op::Add, op::Multiply,
                        op::SelectOutputs, op::Softcap, op::Scale, op::Slice, op::Convolution, op::DeltaRule>;

struct Node {
  Op op;
  std::vector<NodeId> inputs;  // earlier nodes
  uint32_t width;
};

// How many values a recurrent op carries from one position to the next; 0 for other ops.
inline uint32_t state_values(const Node& node) {
  if (const auto* convolution = std::get_if<op::Convolution>(&node.op)) return (convolution->taps - 1) * node.width;
  const auto* delta = std::get_if<op::DeltaRule>(&node.op);
  return delta != nullptr ? node.width * delta->head_size : 0;
}

struct Graph {
  std::vector<Weight> weights;  // each once, however often it is used
  std::vector<Node> nodes;      // the last one is the logits

  uint32_t vocabulary() const { return nodes.back().width; }
};

}  // namespace weft
