#pragma once

#include <filesystem>
#include <string>

namespace weft::cli {

// Where a MODEL argument is on disk, after downloading it with a progress bar if need be.
std::filesystem::path model_path(const std::string& model, bool weights = true);

}  // namespace weft::cli
