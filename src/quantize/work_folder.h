#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/byte_source.h"

namespace weft::fitting {

// Keeps the results of a long job's steps on disk, so that it can go on after a kill, and holds none in memory.
class WorkFolder {
 public:
  explicit WorkFolder(std::filesystem::path path);

  // The same folder, for results that also depend on `setting`.
  WorkFolder given(std::string_view setting) const;

  // Maps the result of that name, after computing it unless an intact one is there.
  std::shared_ptr<const ByteSource> remember(std::string_view name,
                                             const std::function<std::vector<std::byte>()>& compute) const;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::string settings_;  // their hash
};

}  // namespace weft::fitting
