#pragma once

#include "cpu/int8_product.h"

namespace weft::cpu {

// Like multiply_int8, for a matrix that is laid out as in grid_packing.h.
void multiply_grid(const Product& product, Activations input, Workspace& workspace);

}  // namespace weft::cpu
