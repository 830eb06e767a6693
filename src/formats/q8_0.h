#pragma once

#include <array>
#include <cstdint>

namespace weft {

// value[i] = scale * code[i]
struct BlockQ8_0 {
  static constexpr uint32_t kValues = 32;

  uint16_t scale;  // f16
  std::array<int8_t, kValues> codes;

  void decode(float* values) const;
  void encode(const float* values);
};
static_assert(sizeof(BlockQ8_0) == 34);

}  // namespace weft
