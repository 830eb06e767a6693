#pragma once

#include "models/model.h"

namespace weft {

// The first half of `open_model`: reads the metadata and records the graph, but does not check the tensors against it.
Task<Model> describe_model(Gguf gguf);

}  // namespace weft
