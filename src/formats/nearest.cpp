// Gives the bytes of llama.cpp's reference rounding for Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0.
#include <cmath>

#include "formats/layout.h"

namespace weft {
namespace {

// value = step * level - offset
struct Spacing {
  float step;
  float offset;
};

// The first of the values furthest from zero. A NaN wins, so that a broken weight is not hidden.
float extreme_of(std::span<const float> values) {
  float extreme = 0;
  for (const float value : values) {
    if (std::abs(value) > std::abs(extreme) || std::isnan(value)) extreme = value;
  }
  return extreme;
}

float inverse_of(float step) { return step == 0 ? 0 : 1 / step; }

// In this order min and max also turn NaN into a number, which keeps the conversion defined.
int clamped(float value, int least, int most) {
  return static_cast<int>(std::min(static_cast<float>(most), std::max(static_cast<float>(least), value)));
}

Spacing span_of(const Grid& grid, std::span<const float> values) {
  const float extreme = extreme_of(values);
  if (grid.code_bits == 8) return {std::abs(extreme) / 127, 0};
  // The extreme gets code 0, at the longer end of the levels.
  if (!grid.has_offsets() || !std::isfinite(extreme)) return {extreme / static_cast<float>(grid.level(0)), 0};
  auto [least, most] = std::ranges::minmax(values);
  if (grid.grouped()) least = std::min(least, 0.0F);  // the groups' offsets share a sign
  return {(most - least) / static_cast<float>(grid.max_code()), -least};
}

// Writes the integers that, times the returned f16, are nearest to `wanted`.
template <class Integer>
uint16_t share_factor(std::span<const float> wanted, int least, int most, std::array<Integer, 16>& integers) {
  const uint16_t factor = f32_to_f16(extreme_of(wanted) / static_cast<float>(least < 0 ? least : most));
  const float inverse = inverse_of(f16_to_f32(factor));
  for (size_t i = 0; i < wanted.size(); ++i) integers[i] = clamped(std::round(wanted[i] * inverse), least, most);
  return factor;
}

void round_group(const Grid& grid, Spacing spacing, std::span<const float> values, uint8_t* codes) {
  const float inverse = inverse_of(spacing.step);
  const int zero = grid.zero_code;
  const auto most = static_cast<int>(grid.max_code());
  const auto each = [&](auto code_of) {
    std::ranges::transform(values, codes, [&](float value) { return code_of((value + spacing.offset) * inverse); });
  };
  if (grid.code_bits == 8) return each([](float level) { return 128 + clamped(std::round(level), -127, 127); });
  if (grid.table.empty())
    return each([=](float level) { return clamped(level + (static_cast<float>(zero) + 0.5F), 0, most); });
  each([&](float level) {
    int code = 0;
    for (int i = 0; i < most; ++i) code += 2 * level > static_cast<float>(grid.table[i] + grid.table[i + 1]);
    return code;
  });
}

}  // namespace

void encode_nearest(const Grid& grid, std::span<const float> values, Block& block) {
  if (!grid.grouped()) {
    const Spacing spacing = span_of(grid, values);
    block.scale = f32_to_f16(spacing.step);
    block.offset = f32_to_f16(spacing.offset);
    return round_group(grid, spacing, values, block.codes.data());
  }

  const size_t groups = values.size() / grid.group_values;
  const auto group = [&](size_t g) { return values.subspan(g * grid.group_values, grid.group_values); };
  std::array<float, 16> steps{}, offsets{};
  for (size_t g = 0; g < groups; ++g) {
    const Spacing spacing = span_of(grid, group(g));
    steps[g] = spacing.step;
    offsets[g] = spacing.offset;
  }
  block.scale = share_factor(steps, grid.min_group_scale, grid.max_group_scale, block.group_scales);
  block.offset = grid.has_offsets() ? share_factor(offsets, 0, grid.max_group_offset, block.group_offsets) : 0;
  for (size_t g = 0; g < groups; ++g) {
    const Spacing stored = {f16_to_f32(block.scale) * static_cast<float>(block.group_scales[g]),
                            f16_to_f32(block.offset) * static_cast<float>(block.group_offsets[g])};
    round_group(grid, stored, group(g), &block.codes[g * grid.group_values]);
  }
}

}  // namespace weft
