#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "files/metadata.h"
#include "formats/format.h"

namespace weft {

struct TensorLayout {
  std::string name;
  TensorType type;
  std::vector<uint64_t> shape;  // outermost first
};

// All that comes before the padding and the first tensor.
std::string gguf_header(const Metadata& metadata, std::span<const TensorLayout> tensors);

// Writes a version 3 GGUF file without holding its tensors. The file appears at `commit`. Native only.
class GgufWriter {
 public:
  GgufWriter(const std::filesystem::path& path, const Metadata& metadata, std::span<const TensorLayout> tensors);

  // Takes the tensors' bytes in their order, in pieces of any size, and adds the padding.
  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  void pad(uint64_t after_bytes);

  OutputFile file_;
  uint32_t alignment_;
  std::vector<uint64_t> tensor_bytes_;  // empty tensors are left out
  size_t tensor_ = 0;
  uint64_t written_bytes_ = 0;  // of that tensor
};

}  // namespace weft
