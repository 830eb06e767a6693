#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/format.h"

// The checks that GGUF and safetensors files share.
namespace weft {

// Throws, naming `subject`, if the shape is impossibly large or its rows are not whole blocks.
uint64_t tensor_bytes(TensorType type, std::span<const uint64_t> shape, std::string_view subject);

// Where a header says a tensor is, counted from the start of the tensors' data.
struct TensorExtent {
  std::string name;
  uint64_t offset;
  uint64_t size;
};

// Throws if a tensor passes the end of the data or overlaps another.
void check_extents(std::vector<TensorExtent> extents, uint64_t data_bytes, std::string_view file);

// Throws that a file that begins with `start` is not in `format`, and says what it is if that is evident.
[[noreturn]] void fail_wrong_format(std::string_view file, std::string_view start, std::string_view format);

}  // namespace weft
