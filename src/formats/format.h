#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace weft {

// The values are GGUF's type ids.
enum class TensorType : uint8_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq4_nl = 20,
  iq4_xs = 23,
  bf16 = 30,
};

// A block of any quantized type, unpacked. Value i, in group g, is
//
//   (scale * group_scales[g]) * level(codes[i]) - offset * group_offsets[g]
struct Block {
  uint16_t scale;   // f16
  uint16_t offset;  // f16; 0 in types without offsets
  std::array<int8_t, 16> group_scales;
  std::array<uint8_t, 16> group_offsets;
  std::array<uint8_t, 256> codes;
};

// What a type's blocks can hold. In a block that is one group, the group's scale and offset are always 1.
struct Grid {
  uint32_t code_bits;
  uint32_t group_values;
  int zero_code = 0;              // a level is its code less this,
  std::span<const int8_t> table;  // unless there is a table, which ascends
  int min_group_scale = 1;
  int max_group_scale = 1;
  int max_group_offset = 0;  // 0 in types without offsets

  constexpr int level(uint32_t code) const { return table.empty() ? static_cast<int>(code) - zero_code : table[code]; }
  constexpr uint32_t max_code() const { return (1U << code_bits) - 1; }
  constexpr bool grouped() const { return max_group_scale > 1; }
  constexpr bool has_offsets() const { return max_group_offset > 0; }
};

// How a tensor's values are stored: each row is a run of blocks.
struct Format {
  TensorType type;
  std::string_view name;
  uint32_t block_values;
  uint32_t block_bytes;
  void (*decode)(std::span<const std::byte> blocks, std::span<float> values);
  void (*encode)(std::span<const float> values, std::span<std::byte> blocks);  // nearest rounding

  // These are null for floats.
  const Grid* grid;
  void (*unpack)(const std::byte* stored, Block& block);
  void (*pack)(const Block& block, std::byte* stored);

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
