#pragma once

#include <memory>

#include "files/stored_tensor.h"
#include "graph/backend.h"
#include "graph/graph.h"

namespace weft::cpu {

struct Options {
  KernelTier tier = KernelTier::fast;  // `portable` is exact f32, the reference; the others use int8 activations
  uint32_t threads = 0;                // 0 for one a core
  CacheFormat cache = CacheFormat::f16;
  LoadProgress progress;
};

// `tensors` holds each of the graph's weights, in its declared shape.
Task<std::unique_ptr<Backend>> load_backend(const Graph& graph, const StoredTensors& tensors, Options options);

}  // namespace weft::cpu
