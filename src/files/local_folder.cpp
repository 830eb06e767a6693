#include "files/local_folder.h"

#include "base/mapped_file.h"

namespace weft {

Task<std::shared_ptr<const ByteSource>> LocalFolder::open(std::string name) const {
  const std::filesystem::path path = directory_ / name;
  // A broken link or an unreadable file is an error, which mapping reports, and not an absent file.
  std::error_code error;
  if (symlink_status(path, error).type() == std::filesystem::file_type::not_found) co_return nullptr;
  co_return map_file(path);
}

}  // namespace weft
