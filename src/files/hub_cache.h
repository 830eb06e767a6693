#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/file_descriptor.h"
#include "files/hub_model.h"

namespace weft {

// One repository in the cache that huggingface_hub also uses:
//
//   models--OWNER--REPO/blobs/DIGEST              verified contents
//                      /snapshots/COMMIT/NAME     a link to a blob
//                      /refs/REVISION             a commit
//   .locks/models--OWNER--REPO/DIGEST.lock        held while that blob is downloaded
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& repository);

  std::filesystem::path blob(const std::string& digest) const { return folder_ / "blobs" / digest; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // The names of the files held for a revision, if any are.
  std::optional<HubListing> listing(const std::string& revision) const;

  // Holds a blob's lock until the result is dropped. Calls `waiting` often while another process has it.
  std::unique_ptr<FileDescriptor> lock(const std::string& digest, const std::function<void()>& waiting) const;

  // Puts a blob into a snapshot. The caller holds its lock.
  void link(const std::string& commit, const HubFile& file) const;

  void remember(const std::string& revision, const std::string& commit) const;

 private:
  std::string commit_of(const std::string& revision) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace weft
