#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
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

std::span<const Format> all_formats();

const Format& format_of(TensorType type);

// Names are lower case, as in "q4_0", and are matched in any case. Throws for a type that Weft lacks.
const Format& format_named(std::string_view name);

// For messages: "f32, f16, ...".
std::string format_names();

// Null for a type that Weft lacks.
const Format* find_format(uint32_t gguf_id);

// For messages, such as "Q4_K". It also knows the types that Weft lacks.
std::string gguf_type_name(uint32_t gguf_id);

}  // namespace weft
