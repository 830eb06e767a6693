#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace weft {

// The values are GGUF's type ids.
enum class TensorType : uint8_t { f32 = 0, f16 = 1, q4_0 = 2, q8_0 = 8, bf16 = 30 };

// How a tensor's values are stored: each row is a run of blocks.
struct Format {
  TensorType type;
  std::string_view name;
  uint32_t block_values;
  uint32_t block_bytes;
  void (*decode)(std::span<const std::byte> blocks, std::span<float> values);
  void (*encode)(std::span<const float> values, std::span<std::byte> blocks);  // nearest rounding

  uint64_t bytes(uint64_t values) const { return values / block_values * block_bytes; }
};

const Format& format_of(TensorType type);

}  // namespace weft
