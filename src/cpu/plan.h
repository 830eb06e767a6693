#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace weft::cpu {

struct Step : Node {           // its inputs number steps
  bool outputs_only;           // it has just the rows whose logits are wanted
  uint32_t buffer;             // the scratch buffer that holds its result
  std::optional<NodeId> node;  // the graph's; empty for a step that only drops rows
};

// A graph in the order it is run. Products of the same input are adjacent, rows without logits are dropped as soon as
// the cache has all it needs from them, and a buffer is used again once its result has been read for the last time.
struct Plan {
  std::vector<Step> steps;              // the last one gives the logits, and has no buffer
  std::vector<uint32_t> buffer_widths;  // values a row
};

Plan make_plan(const Graph& graph);

}  // namespace weft::cpu
