#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "graph/backend.h"
#include "models/model.h"

// Where a model parts from its source, with both run exactly on the CPU. An error is the L2 distance from the source's
// values over their length, averaged over tokens.
namespace weft::validate {

struct TensorError {
  std::string name;
  double error;  // of its op's output when the op is given the source's input, so that no earlier error counts
};

struct LayerError {
  std::string name;  // such as "blk.3"; a looped model has it once a pass
  double error;      // of its output, with all the earlier errors
  std::vector<TensorError> tensors;

  const TensorError& worst_tensor() const { return *std::ranges::max_element(tensors, {}, &TensorError::error); }
};

// Empty if the two are not built alike. Throws `numeric`, naming the tensor, if one gives values that are not finite.
std::vector<LayerError> compare_layers(const Model& source, const Model& model, std::span<const Token> tokens,
                                       uint32_t threads);

}  // namespace weft::validate
