#include "model_path.h"

#include "files/resolve_model.h"
#include "terminal.h"

namespace weft::cli {

std::filesystem::path model_path(const std::string& model, bool weights) {
  std::string current_file;
  std::function<void(uint64_t, uint64_t)> bar;
  const auto progress = [&](std::string_view file, uint64_t done_bytes, uint64_t total_bytes) {
    if (file != current_file) {
      current_file = file;
      bar = progress_bar("Downloading " + current_file);
    }
    bar(done_bytes, total_bytes);
  };
  return resolve_model(model, {.progress = progress, .weights = weights});
}

}  // namespace weft::cli
