#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "base/task.h"

namespace weft {

class Folder;
class Metadata;

// Adds the `tokenizer.*` keys for a folder's tokenizer to `gguf`, with the tokens padded to the model's
// `vocabulary_size`. Weft reads them back exactly. If llama.cpp will tokenize some texts differently, this returns a
// line saying how, which the user must see; if it could not use the file at all, this throws `unsupported`.
Task<std::optional<std::string>> export_tokenizer(const Folder& folder, size_t vocabulary_size, Metadata& gguf);

}  // namespace weft
