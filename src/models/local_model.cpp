#include "files/local_folder.h"
#include "models/model.h"

namespace weft {

Model open_local_model(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return open_model(LocalFolder(path)).get();
  return open_model(read_gguf(LocalFolder(path.parent_path()), path.filename().string()).get()).get();
}

}  // namespace weft
