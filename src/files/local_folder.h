#pragma once

#include <filesystem>
#include <utility>

#include "files/folder.h"

namespace weft {

// A directory whose files are mapped; they outlive it. Native only.
class LocalFolder final : public Folder {
 public:
  explicit LocalFolder(std::filesystem::path directory) : directory_(std::move(directory)) {}
  Task<std::shared_ptr<const ByteSource>> open(std::string name) const override;

 private:
  std::filesystem::path directory_;
};

}  // namespace weft
