#pragma once

#include <cstdint>
#include <vector>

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

// Values from half to one and a half times `mean`, in f32.
StoredTensor random_floats(const std::vector<uint64_t>& shape, float mean, uint64_t seed);

}  // namespace weft
