#pragma once

#include <bit>
#include <cassert>
#include <cstring>

#include "formats/format.h"

namespace weft {

static_assert(std::endian::native == std::endian::little, "blocks are laid out as they are in files");

// The format whose rows are runs of `Block`. Blocks are copied in and out, so their bytes need no alignment.
template <class Block>
constexpr Format block_format(TensorType type, std::string_view name) noexcept {
  const auto decode = [](std::span<const std::byte> blocks, std::span<float> values) {
    assert(values.size() / Block::kValues * sizeof(Block) <= blocks.size());
    for (size_t i = 0; i < values.size() / Block::kValues; ++i) {
      Block block;
      std::memcpy(&block, &blocks[i * sizeof(Block)], sizeof(Block));
      block.decode(&values[i * Block::kValues]);
    }
  };
  const auto encode = [](std::span<const float> values, std::span<std::byte> blocks) {
    assert(values.size() / Block::kValues * sizeof(Block) <= blocks.size());
    for (size_t i = 0; i < values.size() / Block::kValues; ++i) {
      Block block;
      block.encode(&values[i * Block::kValues]);
      std::memcpy(&blocks[i * sizeof(Block)], &block, sizeof(Block));
    }
  };
  return {type, name, Block::kValues, sizeof(Block), decode, encode};
}

extern const Format kFormatF32, kFormatF16, kFormatBF16, kFormatQ8_0, kFormatQ4_0;

}  // namespace weft
