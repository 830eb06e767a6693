#include <algorithm>
#include <cmath>
#include <limits>

#include "file_fixtures.h"
#include "formats/format.h"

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

// As a share of the largest value: a step, where a symmetric grid clips, plus what the scales' rounding adds.
float error_bound(const Format& format) {
  if (!format.grid) return format.type == TensorType::f32 ? 0 : format.type == TensorType::f16 ? 0x1p-11F : 0x1p-8F;
  if (format.type == TensorType::q8_0) return 0.5F / 127 + 0x1p-11F;
  const float scales = format.grid->grouped() ? 1.0F / static_cast<float>(format.grid->max_group_scale) : 0x1p-10F;
  return 2.0F / static_cast<float>(format.grid->max_code() + 1) + scales;
}

Block encoded(TensorType type, std::span<const float> values) {
  const Format& format = format_of(type);
  std::vector<std::byte> bytes(format.block_bytes);
  format.encode(values, bytes);
  Block block{};
  format.unpack(bytes.data(), block);
  return block;
}

TEST(Formats, PackUndoesUnpackForEveryBit) {
  std::mt19937 random(1);
  for (const Format& format : all_formats()) {
    for (int trial = 0; format.grid && trial < 20; ++trial) {
      std::vector<std::byte> bytes(format.block_bytes), again(format.block_bytes);
      std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
      Block block{};
      format.unpack(bytes.data(), block);
      format.pack(block, again.data());
      ASSERT_EQ(again, bytes) << format.name;
    }
  }
}

TEST(Formats, RoundTripWithinTheirStep) {
  std::mt19937 random(1);
  for (const Format& format : all_formats()) {
    for (int trial = 0; trial < 32; ++trial) {
      std::normal_distribution<float> normal(0, std::ldexp(1.0F, trial % 16 - 6));
      std::vector<float> values(512);
      std::ranges::generate(values, [&] { return normal(random); });
      const float largest = std::abs(std::ranges::max(values, {}, [](float x) { return std::abs(x); }));
      ASSERT_THAT(round_trip(format, values),
                  testing::Pointwise(testing::FloatNear(largest * error_bound(format)), values))
          << format.name;
    }
    EXPECT_THAT(round_trip(format, std::vector<float>(256)), testing::Each(0.0F)) << format.name;
  }
}

TEST(Formats, Q4_0RoundsTiesUpAndTakesItsSignFromTheFirstExtreme) {
  std::array<float, 32> values = {-8, 8, 0.5, -0.5};
  values[16] = 3;
  const Block block = encoded(TensorType::q4_0, values);
  EXPECT_EQ(block.scale, 0x3c00);
  EXPECT_THAT(std::vector(block.codes.begin(), block.codes.begin() + 4), testing::ElementsAre(0, 15, 9, 8));
  EXPECT_EQ(block.codes[16], 11);
}

TEST(Formats, Q8_0RoundsTiesAwayFromZero) {
  const std::array<float, 32> values = {-127, 0.5, -2.5, std::nextafter(0.5F, 0.0F)};
  const Block block = encoded(TensorType::q8_0, values);
  EXPECT_EQ(block.scale, 0x3c00);
  EXPECT_THAT(std::vector(block.codes.begin(), block.codes.begin() + 4),
              testing::ElementsAre(128 - 127, 128 + 1, 128 - 3, 128));
}

TEST(Formats, ValuesThatAreNotFiniteStaySo) {
  for (const Format& format : all_formats()) {
    for (const float bad : {std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()}) {
      std::vector<float> values(256, 1);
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
  EXPECT_FAILS(format_named("IQ2_S"), "unsupported: tensor type IQ2_S");
}

}  // namespace
}  // namespace weft
