#include "formats/q4_0.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "formats/block_format.h"

namespace weft {

void BlockQ4_0::decode(float* values) const {
  const float step = f16_to_f32(scale);
  const auto pairs = codes;  // a copy cannot alias `values`, so the loops vectorise
  for (size_t i = 0; i < pairs.size(); ++i) values[i] = step * static_cast<float>((pairs[i] & 15) - 8);
  for (size_t i = 0; i < pairs.size(); ++i) values[i + pairs.size()] = step * static_cast<float>((pairs[i] >> 4) - 8);
}

// The value furthest from zero gets code 0, at the longer end of the range -8 to 7. A NaN spreads to the scale,
// so that a broken weight is not hidden.
void BlockQ4_0::encode(const float* values) {
  float extreme = 0;
  for (size_t i = 0; i < kValues; ++i) {
    if (std::abs(values[i]) > std::abs(extreme) || std::isnan(values[i])) extreme = values[i];
  }
  const float step = extreme / -8;
  const float inverse = step == 0 ? 0 : 1 / step;
  // In this order min and max also turn NaN into a number, which keeps the conversion defined.
  const auto code = [&](float value) {
    return static_cast<int>(std::min(15.0F, std::max(0.0F, value * inverse + 8.5F)));
  };
  scale = f32_to_f16(step);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = code(values[i]) | code(values[i + codes.size()]) << 4;
}

constinit const Format kFormatQ4_0 = block_format<BlockQ4_0>(TensorType::q4_0, "q4_0");

}  // namespace weft
