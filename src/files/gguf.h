#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "files/folder.h"
#include "files/metadata.h"
#include "files/stored_tensor.h"

namespace weft {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr uint32_t kMaxGgufDimensions = 4;

struct Gguf {
  Metadata metadata;
  StoredTensors tensors;
};

// Reads the header, and checks that every tensor lies in the file. `name` is for messages.
Task<Gguf> read_gguf(std::shared_ptr<const ByteSource> file, std::string name);

// The same, and joins the parts of a split file such as model-00001-of-00003.gguf.
Task<Gguf> read_gguf(const Folder& folder, std::string name);

// What the offsets of tensors are multiples of.
uint32_t gguf_alignment(const Metadata& metadata);

// The names of all the parts of a split file, given any one of them. Any other name stands alone.
std::vector<std::string> gguf_part_names(const std::string& name);

}  // namespace weft
