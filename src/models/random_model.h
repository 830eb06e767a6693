#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/model.h"

namespace weft {

// The names that `random_model` takes, such as "llama-3.2-1b".
std::vector<std::string> shape_names();

// A model of a real one's sizes with seeded weights, for benchmarks. The matrices take no memory: their bytes are made
// as they are read. Its metadata holds a synthetic vocabulary, whose byte and control tokens greedy decoding avoids.
Model random_model(std::string_view shape, TensorType type = TensorType::q4_0, uint64_t seed = 0);

}  // namespace weft
