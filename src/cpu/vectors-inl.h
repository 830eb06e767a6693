// Compiled once for each of Highway's targets, hence the guard that toggles.
#if defined(WEFT_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_VECTORS_INL_H
#undef WEFT_CPU_VECTORS_INL_H
#else
#define WEFT_CPU_VECTORS_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <bit>
#include <cstddef>
#include <span>
#include <type_traits>

#include "cpu/memory.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr size_t kLanes = hn::MaxLanes(kF32);

using Floats = hn::Vec<decltype(kF32)>;
using Ints = hn::Vec<decltype(kI32)>;

// In place of a count of lanes: all of them.
struct Whole {};

// Loads `count` values of any type as floats. The other lanes are zero.
template <class T, class Count = Whole>
HWY_INLINE Floats load(const T* from, [[maybe_unused]] Count count = {}) {
  constexpr hn::Rebind<T, decltype(kF32)> kStored;
  hn::Vec<decltype(kStored)> stored;
  if constexpr (std::is_same_v<Count, Whole>) {
    stored = hn::LoadU(kStored, from);
  } else {
    stored = hn::LoadN(kStored, from, count);
  }
  if constexpr (std::is_same_v<T, float>) {
    return stored;
  } else if constexpr (std::is_integral_v<T>) {
    return hn::ConvertTo(kF32, hn::PromoteTo(kI32, stored));
  } else {
    return hn::PromoteTo(kF32, stored);
  }
}

HWY_INLINE void store(Floats values, float* to, Whole /*count*/ = {}) { hn::StoreU(values, kF32, to); }
HWY_INLINE void store(Floats values, float* to, size_t count) { hn::StoreN(values, kF32, to, count); }

// Replaces the lanes past `count`.
HWY_INLINE Floats fill_rest(Floats values, Whole /*count*/, Floats /*filler*/) { return values; }
HWY_INLINE Floats fill_rest(Floats values, size_t count, Floats filler) {
  return hn::IfThenElse(hn::FirstN(kF32, count), values, filler);
}

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }

HWY_INLINE void prefetch(const void* memory, size_t bytes) {
  for (size_t i = 0; i < bytes; i += kCacheLineBytes) hwy::Prefetch(static_cast<const char*>(memory) + i);
}

// Calls `body(index, count)` for each vector of `size` values.
template <class Body>
HWY_INLINE void for_each_vector(size_t size, const Body& body) {
  size_t index = 0;
  for (; index + kLanes <= size; index += kLanes) body(index, Whole{});
  if (index < size) body(index, size - index);
}

// The bits of |values|. As integers they sort like the values, with NaN on top, so a maximum cannot lose one.
HWY_INLINE Ints magnitude_bits(Floats values) { return hn::BitCast(kI32, hn::Abs(values)); }

// NaN if any value is.
HWY_INLINE float largest_magnitude(std::span<const float> values) {
  Ints peak = hn::Zero(kI32);
  for_each_vector(values.size(), [&](size_t i, auto n) { peak = hn::Max(peak, magnitude_bits(load(&values[i], n))); });
  return std::bit_cast<float>(hn::ReduceMax(kI32, peak));
}

HWY_INLINE float inverse_of_scale(float scale) { return scale > 1e-37F ? 1 / scale : 0; }

// e to this power is far below f32's precision, yet products with it stay clear of the slow subnormal numbers.
inline constexpr float kLeastExponent = -50;

HWY_INLINE Floats flush_tiny_powers(Floats exponents, Floats powers) {
  return hn::IfThenZeroElse(hn::Lt(exponents, splat(kLeastExponent)), powers);
}

// Covers `rows` rows with calls to `body.operator()<kHeight>(first_row)`, as tall as possible.
template <size_t kTallest, class Body>
HWY_INLINE void for_each_tile(size_t rows, const Body& body, size_t row = 0) {
  for (; row + kTallest <= rows; row += kTallest) body.template operator()<kTallest>(row);
  if constexpr (kTallest > 1) for_each_tile<kTallest - 1>(rows, body, row);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
