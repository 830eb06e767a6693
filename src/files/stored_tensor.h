#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "formats/format.h"

namespace weft {

// A row-major tensor whose bytes are read on demand.
struct StoredTensor {
  TensorType type;
  std::vector<uint64_t> shape;              // outermost first: a weight matrix is [outputs, inputs]
  std::shared_ptr<const ByteSource> bytes;  // this tensor's bytes and no others
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

// Decodes the whole tensor.
Task<std::vector<float>> read_floats(const StoredTensor& tensor);

// Encodes values into a tensor held in memory.
StoredTensor store_floats(std::span<const float> values, std::vector<uint64_t> shape,
                          TensorType type = TensorType::f32);

}  // namespace weft
