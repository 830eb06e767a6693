#pragma once

#include <functional>
#include <memory>
#include <span>

#include "files/stored_tensor.h"
#include "graph/backend.h"
#include "graph/graph.h"

namespace weft::cpu {

// Sees a node's values, [rows, width], before any later node reads them, and may change them. A long step arrives in
// chunks, and after the last attention only the output rows remain. SelectOutputs, which computes nothing, is left out.
using Observer = std::function<void(NodeId node, std::span<float> values)>;

struct Options {
  KernelTier tier = KernelTier::fast;  // `portable` is exact f32, the reference; the others use int8 activations
  uint32_t threads = 0;                // 0 for one a core
  CacheFormat cache = CacheFormat::f16;
  LoadProgress progress;
  Observer observer;
};

// `tensors` holds each of the graph's weights, in its declared shape.
Task<std::unique_ptr<Backend>> load_backend(const Graph& graph, const StoredTensors& tensors, Options options);

}  // namespace weft::cpu
