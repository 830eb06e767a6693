#pragma once

#include "quantize/fit.h"

// Spends a size budget across a model's matrices.
namespace weft::fitting {

// Each matrix in the smallest type that its rows allow, and in f16 if there is none. Throws if those in blocks would
// take more than `bits` a weight.
Types smallest_types(const Graph& graph, double bits);

// The types that are expected to cost the least KL, of those with at most `bits` a weight.
Types spend_bits(const Network& source, const Sensitivity& sensitivity, double bits, const Progress& progress);

}  // namespace weft::fitting
