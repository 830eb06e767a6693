// Rounds activations to integers without letting an outlier wipe out its neighbours.
#if defined(WEFT_CPU_INT8_TERMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_INT8_TERMS_INL_H
#undef WEFT_CPU_INT8_TERMS_INL_H
#else
#define WEFT_CPU_INT8_TERMS_INL_H
#endif

#include <bit>
#include <span>

#include "cpu/int8_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

inline constexpr size_t kMostTermsPerGroup = 3;

// Fewer groups than this do not show what is typical, so they all get every term.
inline constexpr size_t kFewestGroupsToCompare = 8;

// A group of inputs is about the sum of its terms' scale * values.
template <class Dot>
struct Term {
  typename Dot::Value values[Dot::kSteps * sizeof(int32_t) / sizeof(typename Dot::Value)];
  float scale;
  int32_t offset;
  uint32_t group;
};

using Group = Floats[kGroupValues / kLanes];

HWY_INLINE void load_group(const float* row, size_t group, Group& values) {
  for (size_t v = 0; v < std::size(values); ++v) values[v] = load(row + group * kGroupValues + v * kLanes);
}

// Rounds `values` to a term and leaves the difference in them. A value that is not finite passes into the scale.
template <class Dot>
HWY_INLINE void take_term(Group& values, size_t group, Term<Dot>& term) {
  Ints peaks = hn::Zero(kI32);
  for (const Floats vector : values) peaks = hn::Max(peaks, magnitude_bits(vector));
  const float scale = std::bit_cast<float>(hn::ReduceMax(kI32, peaks)) * (1 / Dot::kLargest);
  const Floats inverse = splat(inverse_of_scale(scale));

  Ints sum = hn::Zero(kI32);
  for (size_t v = 0; v < std::size(values); ++v) {
    const Ints rounded = hn::NearestInt(hn::Mul(values[v], inverse));
    Dot::put(rounded, v * kLanes, term.values);
    sum = hn::Add(sum, rounded);
    values[v] = hn::NegMulAdd(hn::ConvertTo(kF32, rounded), splat(scale), values[v]);
  }
  term.scale = scale;
  term.offset = Dot::offset_for(static_cast<int16_t>(hn::ReduceSum(kI32, sum)));
  term.group = static_cast<uint32_t>(group);
}

// About the geometric mean, since a float's bits are about its logarithm. Groups of zeros do not count.
template <class Dot>
HWY_INLINE float typical_scale(std::span<const Term<Dot>> terms) {
  uint64_t bits = 0;
  uint64_t count = 0;
  for (const Term<Dot>& term : terms) {
    bits += std::bit_cast<uint32_t>(term.scale);
    count += term.scale != 0 ? 1 : 0;
  }
  return count < kFewestGroupsToCompare ? 0 : std::bit_cast<float>(static_cast<uint32_t>(bits / count));
}

// Writes a term for each group in order, then further terms for what rounding left over in groups whose peak stands out
// from the row's typical one. Returns how many there are in all.
template <class Dot>
size_t write_terms(std::span<const float> row, Term<Dot>* terms) {
  const size_t groups = row.size() / kGroupValues;
  Group values;
  for (size_t group = 0; group < groups; ++group) {
    load_group(row.data(), group, values);
    take_term(values, group, terms[group]);
  }
  const float typical = typical_scale<Dot>({terms, groups});
  size_t count = groups;
  for (size_t group = 0; group < groups; ++group) {
    if (!(terms[group].scale > Dot::kOutlierRatio * typical)) continue;
    load_group(row.data(), group, values);
    take_term(values, group, terms[group]);
    for (size_t term = 1; term < kMostTermsPerGroup; ++term) {
      take_term(values, group, terms[count]);
      if (terms[count++].scale <= typical) break;
    }
  }
  return count;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
