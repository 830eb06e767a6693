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
  WeightId scale;
  std::optional<WeightId> bias;
  float epsilon;
  bool centered;

  bool operator==(const Norm&) const = default;
};

// Output i is row `first_row + i` of the matrix times the input, plus that entry of the bias.
struct Linear {
  WeightId matrix;
  std::optional<WeightId> bias;
  uint32_t first_row;
};

// In each head, turns the pair (2i, 2i + 1) by position * frequencies[i] radians. Later pairs are left alone.
struct Rope {
  uint32_t head_size;
  std::vector<float> frequencies;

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
  uint32_t cache_slot;  // numbers the graph's attention ops from 0
};

enum class Activation : uint8_t { silu, gelu_tanh };

struct Add {};
struct Multiply {};

// Keeps the rows whose logits were asked for. Later nodes have only those rows.
struct SelectOutputs {};

}  // namespace op

using Op = std::variant<op::Embed, op::Norm, op::Linear, op::Rope, op::Attention, op::Activation, op::Add, op::Multiply,
                        op::SelectOutputs>;

struct Node {
  Op op;
  std::vector<NodeId> inputs;  // earlier nodes
  uint32_t width;
};

struct Graph {
  std::vector<Weight> weights;  // each once, however often it is used
  std::vector<Node> nodes;      // the last one is the logits

  uint32_t vocabulary() const { return nodes.back().width; }
};

}  // namespace weft
