#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "graph/graph.h"

// The ops that work on one row at a time. An output has its input's size and may be the same memory.
namespace weft::cpu {

struct NormWeights {
  const float* scale;
  const float* bias;  // null for none
};

void normalize(const op::Norm& norm, NormWeights weights, std::span<const float> input, float* output);

// Writes the 2 * head_size factors with which `rotate` turns a row at `position`.
void write_rotation(const op::Rope& rope, uint32_t position, float* rotation);
void rotate(const op::Rope& rope, const float* rotation, std::span<const float> input, float* output);

void activate(op::Activation activation, std::span<const float> input, float* output);
void add(std::span<const float> left, const float* right, float* output);
void multiply(std::span<const float> left, const float* right, float* output);

bool all_finite(std::span<const float> values);
float sum(std::span<const float> values);
float maximum(std::span<const float> values);

// Replaces each value by exp(factor * (value - maximum)). `factor` is not negative.
void exponentiate(std::span<float> values, float factor);

// The instruction set that kernels run on, such as "AVX2".
std::string_view instruction_set();

}  // namespace weft::cpu
