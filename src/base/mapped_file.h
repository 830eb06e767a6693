#pragma once

#include <filesystem>
#include <memory>

#include "base/byte_source.h"

namespace weft {

// Maps a local file for reading. Native only.
std::shared_ptr<const ByteSource> map_file(const std::filesystem::path& path);

}  // namespace weft
