#include "formats/q8_0.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "formats/block_format.h"

namespace weft {

void BlockQ8_0::decode(float* values) const {
  const float step = f16_to_f32(scale);
  const auto copy = codes;  // a copy cannot alias `values`, so the loop vectorises
  for (size_t i = 0; i < kValues; ++i) values[i] = step * static_cast<float>(copy[i]);
}

// A NaN spreads to the scale, so that a broken weight is not hidden.
void BlockQ8_0::encode(const float* values) {
  float largest = 0;
  for (size_t i = 0; i < kValues; ++i) {
    if (std::abs(values[i]) > largest || std::isnan(values[i])) largest = std::abs(values[i]);
  }
  const float step = largest / 127;
  const float inverse = step == 0 ? 0 : 1 / step;
  scale = f32_to_f16(step);
  for (size_t i = 0; i < kValues; ++i) {
    // In this order min and max also turn NaN into a number, which keeps the conversion defined.
    codes[i] = static_cast<int8_t>(std::min(127.0F, std::max(-127.0F, std::round(values[i] * inverse))));
  }
}

constinit const Format kFormatQ8_0 = block_format<BlockQ8_0>(TensorType::q8_0, "q8_0");

}  // namespace weft
