#pragma once

#include <bit>

#include "formats/format.h"

namespace weft {

static_assert(std::endian::native == std::endian::little, "values are laid out as they are in files");

std::span<const Format> float_formats();
std::span<const Format> small_block_formats();
std::span<const Format> super_block_formats();

}  // namespace weft
