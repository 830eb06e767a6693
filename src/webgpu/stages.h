#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/arithmetic.h"
#include "formats/format.h"
#include "graph/graph.h"

namespace weft::gpu {

// Rows of activations and of weights, and attention heads, are padded with zeros to this width.
constexpr uint32_t padded(uint32_t width) { return round_up(width, 32); }

// Some rows of a stored matrix, placed among the rows of a fused one in runs of `run`, `pitch` apart.
struct Part {
  WeightId matrix;
  std::optional<WeightId> bias;
  uint32_t first_row;
  uint32_t rows;
  uint32_t first_target = 0;
  uint32_t run = 1;
  uint32_t pitch = 1;
  uint32_t halves = 0;  // a run starts with two halves of this many rows, which are interleaved
  uint32_t source_run = 1;
  uint32_t source_pitch = 1;

  uint32_t source(uint32_t row) const { return first_row + row / source_run * source_pitch + row % source_run; }
  uint32_t target(uint32_t row) const;
  // How many of the part's rows are in runs that end before that fused row.
  uint32_t rows_before(uint32_t target) const;

  auto operator<=>(const Part&) const = default;
};

// Stored matrices that multiply the same input, as one.
struct FusedMatrix {
  std::vector<Part> parts;
  uint32_t rows;

  auto operator<=>(const FusedMatrix&) const = default;
};

namespace stage {

struct Lookup {
  FusedMatrix table;
  op::Embed::By by;
  float scale = 1;
  std::optional<NodeId> addend;
};

struct Normalize {
  NodeId input;
  op::Norm norm;
  std::optional<NodeId> addend;  // these two follow in order, and only an RMS norm
  std::optional<op::Scale> scale;
};

// norm, matrix, bias, then either the steps from `activation` to `softcap` in order, or those after it and the cache.
struct Product {
  NodeId input;
  std::optional<op::Norm> norm;
  FusedMatrix matrix;
  std::optional<op::Activation> activation;
  bool gated = false;  // the activated first part times the second
  std::optional<NodeId> factor;
  uint32_t factor_column = 0;  // the first one used
  std::optional<NodeId> addend;
  float softcap = 0;
  std::array<std::optional<op::Norm>, 3> head_norms;  // of each part
  std::optional<op::Rope> rope;                       // the parts' rows are so placed that its pairs are adjacent
  std::optional<op::Attention> heads;  // the parts are its queries, keys and values; the output is the queries
};

struct Attend {
  NodeId queries;
  op::Attention attention;
};

struct Convolve {
  NodeId input;
  op::Convolution convolution;
  bool silu = false;
};

struct Delta {
  NodeId input;
  NodeId gates;  // `a`, padded, then `b`
  op::DeltaRule rule;
};

}  // namespace stage

// Ops that run as one kernel, or nearly.
struct Stage {
  std::variant<stage::Lookup, stage::Normalize, stage::Product, stage::Attend, stage::Convolve, stage::Delta> work;
  NodeId output;
  uint32_t width;             // of the output, before padding
  bool outputs_only = false;  // no later position depends on it, so rows whose logits are not wanted can skip it

  std::vector<NodeId> inputs() const;
};

// `types` has one entry for each of the graph's weights. Throws `unsupported` for ops that have no kernel to go in.
std::vector<Stage> fuse(const Graph& graph, std::span<const TensorType> types);

}  // namespace weft::gpu
