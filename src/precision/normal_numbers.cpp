#include "precision/normal_numbers.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

namespace weft::precision {
namespace {

constexpr __uint128_t join(uint64_t high, uint64_t low) { return __uint128_t{high} << 64U | low; }

// Spreads a seed over 256 bits, as O'Neill's seed_seq_fe does.
std::array<uint64_t, 4> spread(uint32_t seed) {
  const auto hasher = [](uint32_t factor, uint32_t step) {
    return [=](uint32_t value) mutable {
      value ^= factor;
      value *= factor *= step;
      return value ^ value >> 16U;
    };
  };
  auto hash_in = hasher(0x43b0d7e5, 0x931e8875);
  std::array<uint32_t, 4> pool = {hash_in(seed), hash_in(0), hash_in(0), hash_in(0)};
  for (const uint32_t& from : pool) {
    for (uint32_t& to : pool) {
      if (&to == &from) continue;
      to = 0xca01f9dd * to - 0x4973f715 * hash_in(from);
      to ^= to >> 16U;
    }
  }
  auto hash_out = hasher(0x8b51f9dd, 0x58f38ded);
  std::array<uint32_t, 8> words{};
  for (size_t i = 0; i < words.size(); ++i) words[i] = hash_out(pool[i % pool.size()]);
  return std::bit_cast<std::array<uint64_t, 4>>(words);
}

constexpr size_t kLayers = 256;
constexpr double kTailStart = 3.6541528853610088;

double density(double x) { return std::exp(-0.5 * x * x); }

// The widths of layers of equal area under the density, from the top down. Layer 0 is the base, tail included.
std::array<double, kLayers> layer_widths() {
  const double tail = std::sqrt(std::numbers::pi / 2) * std::erfc(kTailStart / std::numbers::sqrt2);
  const double area = kTailStart * density(kTailStart) + tail;
  std::array<double, kLayers> widths = {area / density(kTailStart)};
  widths.back() = kTailStart;
  for (size_t i = kLayers - 1; i > 1; --i) {
    widths[i - 1] = std::sqrt(-2 * std::log(area / widths[i] + density(widths[i])));
  }
  return widths;
}

}  // namespace

NormalNumbers::NormalNumbers(uint32_t seed) {
  const std::array<uint64_t, 4> words = spread(seed);
  increment_ = join(words[2], words[3]) << 1U | 1U;
  state_ = increment_ + join(words[0], words[1]);
  next_bits();
}

uint64_t NormalNumbers::next_bits() {
  state_ = state_ * join(0x2360ed051fc65da4, 0x4385df649fccf645) + increment_;
  return std::rotr(static_cast<uint64_t>(state_ >> 64U ^ state_), static_cast<int>(state_ >> 122U));
}

double NormalNumbers::next() {
  static const std::array<double, kLayers> widths = layer_widths();
  while (true) {
    const uint64_t bits = next_bits();
    const size_t layer = bits % kLayers;
    const double sign = 1 - static_cast<double>(bits >> 7U & 2U);
    const double x = static_cast<double>(bits << 3U >> 12U) * 0x1p-52 * widths[layer];
    const double inner = layer == 0 ? kTailStart : layer == 1 ? 0 : widths[layer - 1];
    if (x < inner) return sign * x;
    while (layer == 0) {
      const double beyond = -std::log1p(-next_uniform()) / kTailStart;
      if (-2 * std::log1p(-next_uniform()) > beyond * beyond)
        return (bits >> 17U & 1U ? -1 : 1) * (kTailStart + beyond);
    }
    const double floor = density(widths[layer]);
    if ((density(inner) - floor) * next_uniform() + floor < density(x)) return sign * x;
  }
}

}  // namespace weft::precision
