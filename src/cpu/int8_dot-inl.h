// Each instruction set's best way to multiply a group of weight codes by rounded activations.
#if defined(WEFT_CPU_INT8_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_INT8_DOT_INL_H
#undef WEFT_CPU_INT8_DOT_INL_H
#else
#define WEFT_CPU_INT8_DOT_INL_H
#endif

#include "cpu/vectors-inl.h"
#include "formats/format.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

inline constexpr size_t kGroupValues = 32;

inline constexpr size_t kPanelVectors = 2;
inline constexpr size_t kPanelOutputs = kPanelVectors * kLanes;
inline constexpr size_t kVectorBytes = 4 * kLanes;

inline constexpr hn::ScalableTag<uint8_t> kU8;
inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<int16_t> kI16;

using Bytes = hn::Vec<decltype(kU8)>;

// A dot sums one group, with an output in each 32-bit lane:
//
//   sum = offset_for(the sum of the rounded activations)
//   for each step:  sum = add(unpack(vector code_vector(step) of the codes, step), word(step), sum, step)
//   finish(sum)
//
// The words are the 32-bit pieces of what `put` stored, copied to every lane.

template <class T>
HWY_INLINE void store_narrowed(Ints values, T* to) {
  constexpr hn::Rebind<T, decltype(kI32)> kNarrow;
  hn::StoreU(hn::DemoteTo(kNarrow, values), kNarrow, to);
}

// Stops the compiler from regrouping a chain of additions, after which it would run out of registers.
HWY_INLINE Ints pinned(Ints sum) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(sum.raw));
#endif
  return sum;
}

// Q4_0 takes int8 activations. Its codes run from 0 to 15 and stand for -8 to 7.
struct DotQ4 {
  using Value = int8_t;
  static constexpr TensorType kType = TensorType::q4_0;
  static constexpr size_t kCodeVectors = 4;
  static constexpr size_t kSteps = 8;
  static constexpr float kLargest = 127;
  static constexpr float kOutlierRatio = 8;  // an outlier just under it costs a product 2%

  // A byte of codes holds inputs i and i + 16.
  static constexpr size_t code_vector(size_t step) { return step / 2; }
  static constexpr size_t word(size_t step) { return step / 2 + step % 2 * 4; }
  static HWY_INLINE void put(Ints rounded, size_t index, Value* values) { store_narrowed(rounded, values + index); }
  static HWY_INLINE Bytes nibbles(Bytes stored, size_t step) {
    return step % 2 == 0 ? hn::And(stored, hn::Set(kU8, 15)) : hn::ShiftRight<4>(stored);
  }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  // VNNI multiplies unsigned by signed bytes. The sum starts out by cancelling the codes' bias.
  static HWY_INLINE int32_t offset_for(int32_t value_sum) { return -8 * value_sum; }
  static HWY_INLINE Bytes unpack(Bytes stored, size_t step) { return nibbles(stored, step); }
  static HWY_INLINE Ints add(Bytes codes, Ints word, Ints sum, size_t /*step*/) {
    return hn::SumOfMulQuadAccumulate(kI32, codes, hn::BitCast(kI8, word), sum);
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  // These multiply unsigned by signed bytes in pairs, giving 16 bits. That holds half a group (16 * 15 * 127), so a
  // lane is two sums that each cancel half of the bias and are widened just once.
  static HWY_INLINE int32_t offset_for(int32_t value_sum) {
    return static_cast<int32_t>(static_cast<uint16_t>(-4 * value_sum) * 0x10001U);
  }
  static HWY_INLINE Bytes unpack(Bytes stored, size_t step) { return nibbles(stored, step); }
  static HWY_INLINE Ints add(Bytes codes, Ints word, Ints sum, size_t /*step*/) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(kI16, codes, hn::BitCast(kI8, word));
    return pinned(hn::BitCast(kI32, hn::Add(hn::BitCast(kI16, sum), pairs)));
  }
  static HWY_INLINE Ints finish(Ints sum) {
    return hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, sum), hn::Set(kI16, 1));
  }
#else
  // Neon multiplies signed bytes, and the other targets widen them first.
  static HWY_INLINE int32_t offset_for(int32_t /*value_sum*/) { return 0; }
  static HWY_INLINE Bytes unpack(Bytes stored, size_t step) { return hn::Sub(nibbles(stored, step), hn::Set(kU8, 8)); }
  static HWY_INLINE Ints add(Bytes codes, Ints word, Ints sum, size_t /*step*/) {
    return pinned(hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, codes), hn::BitCast(kI8, word), sum));
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
#endif
};

// Q8_0 takes 16-bit activations, because int8 ones would add as much error as its weights have.
struct DotQ8 {
  static constexpr TensorType kType = TensorType::q8_0;
  static constexpr size_t kCodeVectors = 8;
  static constexpr size_t kSteps = 16;
  static constexpr float kLargest = 127 * 256;
  static constexpr float kOutlierRatio = 128;

  static constexpr size_t word(size_t step) { return step; }
  static HWY_INLINE int32_t offset_for(int32_t /*value_sum*/) { return 0; }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }

#if HWY_ARCH_ARM
  // Neon's dots are for bytes: first the activations' high bytes, then their low ones.
  using Value = int8_t;
  static constexpr size_t code_vector(size_t step) { return step % kCodeVectors; }
  static HWY_INLINE void put(Ints rounded, size_t index, Value* values) {
    const Ints high = hn::ShiftRight<8>(hn::Add(rounded, hn::Set(kI32, 128)));
    store_narrowed(high, values + index);
    store_narrowed(hn::Sub(rounded, hn::ShiftLeft<8>(high)), values + kGroupValues + index);
  }
  static HWY_INLINE Bytes unpack(Bytes stored, size_t /*step*/) { return stored; }
  static HWY_INLINE Ints add(Bytes codes, Ints word, Ints sum, size_t step) {
    if (step == kCodeVectors) sum = hn::ShiftLeft<8>(sum);
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, codes), hn::BitCast(kI8, word), sum);
  }
#else
  // The others multiply pairs of int16: a lane's even codes, then its odd ones.
  using Value = int16_t;
  static constexpr size_t code_vector(size_t step) { return step / 2; }
  static HWY_INLINE void put(Ints rounded, size_t index, Value* values) {
    store_narrowed(hn::Per4LaneBlockShuffle<3, 1, 2, 0>(rounded), values + index);
  }
  static HWY_INLINE Bytes unpack(Bytes stored, size_t step) {
    const auto codes = hn::BitCast(kI8, stored);
    return hn::BitCast(kU8, step % 2 == 0 ? hn::PromoteEvenTo(kI16, codes) : hn::PromoteOddTo(kI16, codes));
  }
  static HWY_INLINE Ints add(Bytes codes, Ints word, Ints sum, size_t /*step*/) {
    return pinned(hn::Add(sum, hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, codes), hn::BitCast(kI16, word))));
  }
#endif
};

// Q8_0 with activations that are int8 already.
#if HWY_ARCH_ARM || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL)
struct DotBytes {
  using Value = int8_t;
  static constexpr TensorType kType = TensorType::q8_0;
  static constexpr size_t kCodeVectors = 8;
  static constexpr size_t kSteps = 8;

  // VNNI wants unsigned codes, so it adds 128 to them and the sum starts out by cancelling that.
  using Code = std::conditional_t<HWY_ARCH_X86, uint8_t, int8_t>;
  static constexpr uint8_t kBias = HWY_ARCH_X86 ? 128 : 0;

  static constexpr size_t code_vector(size_t step) { return step; }
  static constexpr size_t word(size_t step) { return step; }
  static HWY_INLINE void put(Ints rounded, size_t index, Value* values) { store_narrowed(rounded, values + index); }
  static HWY_INLINE int32_t offset_for(int32_t value_sum) { return -kBias * value_sum; }
  static HWY_INLINE Bytes unpack(Bytes stored, size_t /*step*/) { return hn::Xor(stored, hn::Set(kU8, kBias)); }
  static HWY_INLINE Ints add(Bytes codes, Ints word, Ints sum, size_t /*step*/) {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(hn::ScalableTag<Code>(), codes), hn::BitCast(kI8, word), sum);
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
};
#else
using DotBytes = DotQ8;
#endif

// Puts a group of activations that are int8 already. The lanes of the result add up to their sum.
template <class Dot>
HWY_INLINE Ints put_codes(const int8_t* codes, typename Dot::Value* values) {
  Ints sum = hn::Zero(kI32);
  for (size_t i = 0; i < kGroupValues; i += kLanes) {
    const Ints wide = hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<int8_t, decltype(kI32)>(), codes + i));
    Dot::put(wide, i, values);
    sum = hn::Add(sum, wide);
  }
  return sum;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
