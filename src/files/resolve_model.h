#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace weft {

// Told how much of a file has arrived, ending with done == total. It may throw to stop; the download resumes next time.
using DownloadProgress = std::function<void(std::string_view file, uint64_t done_bytes, uint64_t total_bytes)>;

struct ResolveOptions {
  DownloadProgress progress;
  bool weights = true;  // false skips a checkpoint's safetensors, when only its tokenizer or config is wanted
};

// Turns a MODEL argument (a GGUF file, a folder or a hub name) into the path of a GGUF file or of a checkpoint folder,
// downloading what the cache lacks. Native only.
std::filesystem::path resolve_model(std::string_view model, const ResolveOptions& options = {});

}  // namespace weft
