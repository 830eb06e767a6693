#pragma once

#include <map>
#include <string>

#include "quantize/sensitivity.h"

namespace weft::fitting {

// The type of each matrix, by name.
using Types = std::map<std::string, TensorType, std::less<>>;

struct FitOptions {
  uint32_t candidates = 0;      // scales tried for each group
  bool input_feedback = true;   // a row's weights make up for one another's errors
  bool output_feedback = true;  // and so do rows
  bool drift = true;            // and a matrix for the errors of the matrices before it; needs `input_feedback`
};

struct FitJob {
  const Network& source;
  const Sensitivity& sensitivity;
  const Types& types;
  FitOptions options;
  WorkFolder folder;
  Progress progress;
};

// Rounds each matrix in turn to its type. Returns the source's tensors with those replaced, but for any that have
// their type already or whose type is a float.
StoredTensors fit(const FitJob& job);

}  // namespace weft::fitting
