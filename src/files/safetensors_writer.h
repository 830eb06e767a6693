#pragma once

#include <filesystem>

#include "files/safetensors.h"

namespace weft {

// Writes F32, F16 and BF16 tensors, reading each front to back in pieces. The file appears whole or not at all.
// Native only.
void write_safetensors(const std::filesystem::path& path, const StoredTensors& tensors);

// The same for tensors of any dtype.
void write_raw_safetensors(const std::filesystem::path& path, const RawTensors& tensors);

}  // namespace weft
