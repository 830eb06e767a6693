#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/operands.h"

namespace weft::cpu {

// How many outputs the kernel computes side by side: two vectors' worth.
size_t panel_outputs();

struct Product {
  Matrix matrix;
  float* output;
};

// output = input * transpose(matrix) for each of several packed matrices, with the input rounded to integers. A row's
// result does not depend on the other rows or on the number of threads.
void multiply_int8(std::span<const Product> products, Activations input, Workspace& workspace);

// Rows of codes from -127 to 127, with a scale for every 32.
struct Int8Groups {
  const int8_t* codes;
  const float* scales;
  size_t rows;
  size_t width;
};

// The same for an input that is rounded already.
void multiply_groups(const Product& product, Int8Groups input, Workspace& workspace);

}  // namespace weft::cpu
