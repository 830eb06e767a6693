#pragma once

#include <cstddef>

#include "base/task.h"

namespace weft {

class Folder;
class Metadata;

// Adds the `tokenizer.*` keys for a folder's tokenizer to `gguf`, with the tokens padded to the model's
// `vocabulary_size`. Throws `unsupported` if GGUF cannot describe the tokenizer.
Task<> export_tokenizer(const Folder& folder, size_t vocabulary_size, Metadata& gguf);

}  // namespace weft
