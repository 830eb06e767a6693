#pragma once

#include <cstdint>

#include "files/stored_tensor.h"

namespace weft {

struct RandomMatrix {
  uint64_t rows;
  uint64_t columns;  // a multiple of 32 and of the type's block
  TensorType type;
  uint64_t seed;
  uint64_t faint_rows = 0;  // this many at the top have much smaller values
};

// Values around 0 that keep a product's outputs about as large as its inputs. The bytes are made as they are read.
StoredTensor random_matrix(const RandomMatrix& matrix);

// Values around 1, in f32.
StoredTensor random_norm_weights(uint64_t width, uint64_t seed);

}  // namespace weft
