#pragma once

#include <memory>
#include <string>

#include "files/folder.h"
#include "files/metadata.h"
#include "files/stored_tensor.h"

namespace weft {

struct Gguf {
  Metadata metadata;
  StoredTensors tensors;
};

// Reads the header, and checks that every tensor lies in the file. `name` is for messages.
Task<Gguf> read_gguf(std::shared_ptr<const ByteSource> file, std::string name);

// The same, and joins the parts of a split file such as model-00001-of-00003.gguf.
Task<Gguf> read_gguf(const Folder& folder, std::string name);

}  // namespace weft
