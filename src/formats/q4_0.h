#pragma once

#include <array>
#include <cstdint>

namespace weft {

// value[i] = scale * (code[i] - 8)
struct BlockQ4_0 {
  static constexpr uint32_t kValues = 32;

  uint16_t scale;                          // f16
  std::array<uint8_t, kValues / 2> codes;  // byte i holds code i in its low half and code i + 16 in its high half

  void decode(float* values) const;
  void encode(const float* values);
};
static_assert(sizeof(BlockQ4_0) == 18);

}  // namespace weft
