#pragma once

#include "cpu/operands.h"

namespace weft::cpu {

// output = input * transpose(matrix) in f32, for a matrix of any format that is not packed. A row's result does not
// depend on the other rows or on the number of threads.
void multiply_exact(const Matrix& matrix, Activations input, float* output, Workspace& workspace);

}  // namespace weft::cpu
