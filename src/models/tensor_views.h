#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "files/stored_tensor.h"

// A checkpoint's tensors in GGUF's layouts, rearranged as they are read.
namespace weft {

// Checkpoints rotate a head's rows j and j + head_size / 2 together; GGUF makes them rows 2j and 2j + 1. The number
// of rows (or of a bias's entries) is a multiple of `head_size`, which is even.
StoredTensor pair_rotary_rows(const StoredTensor& tensor, uint32_t head_size);

// These cut an axis into `order.size()` equal pieces, and make piece i the one that was at `order[i]`. A tensor that
// cannot be cut so is returned as it is.
StoredTensor reorder_rows(const StoredTensor& tensor, std::vector<uint32_t> order);
StoredTensor reorder_columns(const StoredTensor& matrix, std::vector<uint32_t> order);

// For small tensors. The result is in f32.
StoredTensor map_values(const StoredTensor& tensor, std::function<float(float)> function);

// `matrix` is in f32, f16 or bf16.
StoredTensor transpose(const StoredTensor& matrix);

}  // namespace weft
