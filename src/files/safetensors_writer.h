#pragma once

#include <filesystem>

#include "files/stored_tensor.h"

namespace weft {

// Writes F32, F16 and BF16 tensors, reading each front to back in pieces. The file appears whole or not at all.
// Native only.
void write_safetensors(const std::filesystem::path& path, const StoredTensors& tensors);

}  // namespace weft
