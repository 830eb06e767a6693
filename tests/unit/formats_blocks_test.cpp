#include <algorithm>
#include <cmath>
#include <limits>

#include "file_fixtures.h"
#include "formats/format.h"
#include "formats/q4_0.h"
#include "formats/q8_0.h"

namespace weft {
namespace {

// Through an odd address, as a safetensors file may give.
std::vector<float> round_trip(const Format& format, std::vector<float> values) {
  std::vector<std::byte> storage(format.bytes(values.size()) + 1);
  const auto blocks = std::span(storage).subspan(1);
  format.encode(values, blocks);
  format.decode(blocks, values);
  return values;
}

// As a share of the block's largest value: half a step (a whole one where Q4_0 clips), plus the scale's rounding.
float error_bound(TensorType type) {
  switch (type) {
    case TensorType::f32:
      return 0;
    case TensorType::f16:
      return 0x1p-11F;
    case TensorType::bf16:
      return 0x1p-8F;
    case TensorType::q8_0:
      return 0.5F / 127 + 0x1p-11F;
    case TensorType::q4_0:
      return 1.0F / 8 + 0x1p-11F;
  }
  return 0;
}

TEST(Formats, RoundTripWithinTheirStep) {
  std::mt19937 random(1);
  for (const Format& format : all_formats()) {
    for (int trial = 0; trial < 200; ++trial) {
      std::normal_distribution<float> normal(0, std::ldexp(1.0F, trial % 16 - 6));
      std::vector<float> values(96);
      std::ranges::generate(values, [&] { return normal(random); });
      const float largest = std::abs(std::ranges::max(values, {}, [](float x) { return std::abs(x); }));
      ASSERT_THAT(round_trip(format, values),
                  testing::Pointwise(testing::FloatNear(largest * error_bound(format.type)), values))
          << format.name;
    }
    EXPECT_THAT(round_trip(format, std::vector<float>(32)), testing::Each(0.0F)) << format.name;
  }
}

TEST(Formats, Q4_0RoundsTiesUpAndTakesItsSignFromTheFirstExtreme) {
  std::array<float, 32> values = {-8, 8, 0.5, -0.5};
  values[16] = 3;
  BlockQ4_0 block{};
  block.encode(values.data());
  EXPECT_EQ(block.scale, 0x3c00);
  EXPECT_THAT(std::vector(block.codes.begin(), block.codes.begin() + 4), testing::ElementsAre(0xb0, 0x8f, 0x89, 0x88));
}

TEST(Formats, Q8_0RoundsTiesAwayFromZero) {
  const std::array<float, 32> values = {-127, 0.5, -2.5, std::nextafter(0.5F, 0.0F)};
  BlockQ8_0 block{};
  block.encode(values.data());
  EXPECT_EQ(block.scale, 0x3c00);
  EXPECT_THAT(std::vector(block.codes.begin(), block.codes.begin() + 4), testing::ElementsAre(-127, 1, -3, 0));
}

TEST(Formats, ValuesThatAreNotFiniteStaySo) {
  for (const Format& format : all_formats()) {
    for (const float bad : {std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()}) {
      std::vector<float> values(32, 1);
      values[5] = bad;
      EXPECT_FALSE(std::isfinite(round_trip(format, values)[5])) << format.name << ' ' << bad;
    }
  }
}

TEST(Formats, AreFoundByNameAndId) {
  for (const Format& format : all_formats()) {
    const auto id = static_cast<uint32_t>(format.type);
    EXPECT_EQ(find_format(id), &format);
    EXPECT_EQ(&format_named(gguf_type_name(id)), &format);
  }
  EXPECT_EQ(find_format(258), nullptr);
  EXPECT_EQ(gguf_type_name(12), "Q4_K");
  EXPECT_EQ(gguf_type_name(39), "MXFP4");
  EXPECT_FAILS(format_named("Q4_K"), "unsupported: tensor type Q4_K");
}

}  // namespace
}  // namespace weft
