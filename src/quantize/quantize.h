#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "models/model.h"

namespace weft {

struct QuantizeOptions {
  TensorType type = TensorType::q4_0;
  LoadProgress progress;  // in bytes of the source. It may throw to stop, which leaves no file
};

struct QuantizeReport {
  uint64_t parameters = 0;
  uint64_t tensor_bytes = 0;
  std::vector<std::string> kept_in_f16;  // matrices whose rows do not divide into the type's blocks
};

// Writes a model as GGUF, with each matrix rounded to the nearest values of one type and each vector in f32. It holds
// a few megabytes at a time, and the file appears whole or not at all.
QuantizeReport quantize(const Model& model, const std::filesystem::path& output, const QuantizeOptions& options);

}  // namespace weft
