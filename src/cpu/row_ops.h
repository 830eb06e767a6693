#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "graph/graph.h"

// The ops that work on one row at a time. An output has its input's size and may be the same memory.
namespace weft::cpu {

struct NormWeights {
  const float* scale;  // null for none
  const float* bias;   // likewise
};

void normalize(const op::Norm& norm, NormWeights weights, std::span<const float> input, float* output);

// Writes the 2 * head_size factors with which `rotate` turns a row at `position`.
void write_rotation(const op::Rope& rope, uint32_t position, float* rotation);
void rotate(const op::Rope& rope, const float* rotation, std::span<const float> input, float* output);

void activate(op::Activation activation, std::span<const float> input, float* output);
void softcap(float limit, std::span<const float> input, float* output);
void multiply(std::span<const float> input, float factor, float* output);
void add(std::span<const float> left, const float* right, float* output);
void multiply(std::span<const float> left, const float* right, float* output);

// The recurrent ops move `state`, of `state_values` values, on by one position. Their outputs are other memory.
void convolve(std::span<const float> input, std::span<const float> filter, float* state, float* output);

// One value head of op::DeltaRule at one position, with a state of [key index][value index].
struct DeltaInputs {
  std::span<const float> query;
  const float* key;
  const float* value;
  float decay;
  float strength;

  // `rows` are the op's three inputs, and `weights` its rates and offsets.
  DeltaInputs(const op::DeltaRule& rule, size_t head, std::array<const float*, 3> rows,
              std::array<const float*, 2> weights);
};
void apply_delta(const DeltaInputs& inputs, float* state, float* output);

bool all_finite(std::span<const float> values);
float sum(std::span<const float> values);
float maximum(std::span<const float> values);

// Replaces each value by exp(factor * (value - maximum)). `factor` is not negative.
void exponentiate(std::span<float> values, float factor);

// The instruction set that kernels run on, such as "AVX2".
std::string_view instruction_set();

}  // namespace weft::cpu
