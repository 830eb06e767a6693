#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/half.h"

namespace weft {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct HalfType {
  int fraction_bits;
  int exponent_bias;
  uint16_t infinity;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);

  // IEEE 754's definition. Infinity's bits give the power of two that the finite values lead up to.
  double value(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int significand = (bits & ((1 << fraction_bits) - 1)) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(significand, std::max(exponent, 1) - exponent_bias - fraction_bits);
  }
};

class Half : public testing::TestWithParam<HalfType> {};

TEST_P(Half, EveryFiniteValueConvertsExactly) {
  const HalfType& type = GetParam();
  for (uint16_t bits = 0; bits < type.infinity; ++bits) {
    ASSERT_EQ(type.widen(bits), type.value(bits));
    ASSERT_EQ(type.widen(bits | 0x8000), -type.value(bits));
    ASSERT_EQ(type.narrow(type.widen(bits)), bits);
    ASSERT_EQ(type.narrow(type.widen(bits | 0x8000)), bits | 0x8000);
  }
}

TEST_P(Half, EveryMidpointRoundsToEven) {
  const HalfType& type = GetParam();
  for (int bits = 0; bits < type.infinity; ++bits) {
    const auto midpoint = static_cast<float>((type.value(bits) + type.value(bits + 1)) / 2);
    ASSERT_EQ(type.narrow(std::nextafter(midpoint, 0.0F)), bits);
    ASSERT_EQ(type.narrow(midpoint), bits + (bits & 1));
    ASSERT_EQ(type.narrow(std::nextafter(midpoint, kInfinity)), bits + 1);
  }
}

TEST_P(Half, KeepsInfinityAndNan) {
  const HalfType& type = GetParam();
  EXPECT_EQ(type.widen(type.narrow(-kInfinity)), -kInfinity);
  EXPECT_EQ(type.narrow(std::numeric_limits<float>::max()), type.infinity);
  for (const uint32_t nan : {0x7f800001U, 0x7fc00000U, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(type.widen(type.narrow(std::bit_cast<float>(nan)))));
  }
}

INSTANTIATE_TEST_SUITE_P(F16AndBF16, Half,
                         testing::Values(HalfType{10, 15, 0x7c00, f16_to_f32, f32_to_f16},
                                         HalfType{7, 127, 0x7f80, bf16_to_f32, f32_to_bf16}));

}  // namespace
}  // namespace weft
