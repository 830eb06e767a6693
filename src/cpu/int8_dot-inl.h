// Each instruction set's best way to multiply a group of weight codes by int8 values.
#if defined(WEFT_CPU_INT8_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_INT8_DOT_INL_H
#undef WEFT_CPU_INT8_DOT_INL_H
#else
#define WEFT_CPU_INT8_DOT_INL_H
#endif

#include "cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<uint8_t> kU8;
inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<int16_t> kI16;

using Codes = hn::Vec<decltype(kU8)>;
using Bytes = hn::Vec<decltype(kI8)>;

// Dot<kBits> sums a group for codes of 4 bits (0 to 15, standing for -8 to 7) or 8 bits (signed):
//   sum = start(offset_for(the sum of the values));  sum = add(prepare(codes), values, sum), eight times;  finish(sum)
// Each 32-bit lane is one output and takes four products a step.

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL

// VNNI multiplies unsigned by signed bytes. The sum starts out by cancelling the codes' bias.
HWY_INLINE int32_t offset_for(int32_t value_sum) { return -8 * value_sum; }

template <int kBits>
struct Dot {
  static HWY_INLINE Ints start(int32_t offset) { return hn::Set(kI32, kBits == 4 ? offset : 16 * offset); }
  static HWY_INLINE Codes prepare(Codes codes) { return kBits == 4 ? codes : hn::Xor(codes, hn::Set(kU8, 0x80)); }
  static HWY_INLINE Ints add(Codes codes, Bytes values, Ints sum) {
    return hn::SumOfMulQuadAccumulate(kI32, codes, values, sum);
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
};

#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3

// These multiply unsigned by signed bytes in pairs, giving 16 bits. Each half of a lane cancels half of the bias.
HWY_INLINE int32_t offset_for(int32_t value_sum) {
  return static_cast<int32_t>(static_cast<uint16_t>(-4 * value_sum) * 0x10001U);
}

HWY_INLINE Ints widen(hn::Vec<decltype(kI16)> halves) {
  return hn::WidenMulPairwiseAdd(kI32, halves, hn::Set(kI16, 1));
}

template <int kBits>
struct Dot {
  // With 4-bit codes a whole group fits in 16 bits (16 * 15 * 127), so it is widened just once.
  static HWY_INLINE Ints start(int32_t offset) { return hn::Set(kI32, kBits == 4 ? offset : 0); }
  static HWY_INLINE Codes prepare(Codes codes) { return codes; }
  static HWY_INLINE Ints add(Codes codes, Bytes values, Ints sum) {
    if constexpr (kBits == 4) {
      sum = hn::BitCast(kI32, hn::Add(hn::BitCast(kI16, sum), hn::SatWidenMulPairwiseAdd(kI16, codes, values)));
    } else {
      const Bytes weights = hn::BitCast(kI8, codes);
      const Bytes turned = hn::IfNegativeThenNegOrUndefIfZero(weights, values);
      sum = hn::Add(sum, widen(hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, hn::Abs(weights)), turned)));
    }
    asm volatile("" : "+x"(sum.raw));  // or the compiler regroups the additions and runs out of registers
    return sum;
  }
  static HWY_INLINE Ints finish(Ints sum) { return kBits == 4 ? widen(hn::BitCast(kI16, sum)) : sum; }
};

#else

// Neon multiplies signed bytes, and the other targets widen them first.
HWY_INLINE int32_t offset_for(int32_t /*value_sum*/) { return 0; }

template <int kBits>
struct Dot {
  static HWY_INLINE Ints start(int32_t /*offset*/) { return hn::Zero(kI32); }
  static HWY_INLINE Codes prepare(Codes codes) { return kBits == 4 ? hn::Sub(codes, hn::Set(kU8, 8)) : codes; }
  static HWY_INLINE Ints add(Codes codes, Bytes values, Ints sum) {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, codes), values, sum);
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
};

#endif

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
