#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "models/model.h"

namespace weft {

struct Source {
  Model model;
  std::optional<std::string> warning;  // a line about its tokenizer
};

// Opens a GGUF file or a checkpoint folder that is about to be written to `output`, with any tokenizer in its metadata.
// Refuses an `output` that is one of the files the model is read from.
Source open_source(const std::filesystem::path& source, const std::filesystem::path& output);

}  // namespace weft
