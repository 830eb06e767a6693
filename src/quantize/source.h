#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "models/model.h"
#include "validate/subject.h"

namespace weft {

struct Source {
  Model model;
  validate::Identity identity;               // empty for random weights
  std::vector<std::filesystem::path> files;  // all that it is read from, shards included
  std::optional<std::string> warning;        // a line about its tokenizer

  // Throws if `output` is one of the files, or a link to one.
  void check_spared_by(const std::filesystem::path& output) const;
};

// Opens a GGUF file or a checkpoint folder, with any tokenizer in its metadata. A head that copies the embedding is
// tied.
Source open_source(const validate::Location& location);

}  // namespace weft
