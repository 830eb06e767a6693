#pragma once

#include <filesystem>

#include "files/stored_tensor.h"

namespace weft {

// Reads a NumPy array of float16, float32 or float64, in either byte order and either memory order, as f32. Native
// only.
StoredTensor read_npy(const std::filesystem::path& path);

}  // namespace weft
