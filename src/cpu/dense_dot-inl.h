// Each instruction set's best way to multiply packed weights that have no scales among them.
#if defined(WEFT_CPU_DENSE_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_DENSE_DOT_INL_H
#undef WEFT_CPU_DENSE_DOT_INL_H
#else
#define WEFT_CPU_DENSE_DOT_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/amx.h"
#include "cpu/dense_product.h"
#include "cpu/int8_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

// A dense dot's `put` turns a group of kValues inputs into kSteps 32-bit words. Its sums run over kSpan inputs. With an
// output in each lane of a panel's vector v:
//
//   for each step:  sum = add(weights(the panel's bytes for this pair of steps, step % 2, v), the step's word, sum)
template <class Dot, size_t kRows, size_t kPanels>
void sum_tile(const DenseTile& tile, void* out) {
  constexpr size_t kPrefetchBytes = 1024;
  constexpr size_t kPairBytes = Dot::kValues * sizeof(typename Dot::Weight) * kPanelOutputs * 2 / Dot::kSteps;
  const uint8_t* weights[kPanels];
  for (size_t p = 0; p < kPanels; ++p) weights[p] = tile.weights + std::min(p, tile.panels - 1) * tile.panel_bytes;
  typename Dot::Sum sums[kPanels][kRows][kPanelVectors] = {};

  const int32_t* words = tile.words;
  for (size_t g = 0, at = 0; g < tile.groups; ++g, words += kRows * Dot::kSteps) {
    HWY_UNROLL(1)
    for (size_t pair = 0; pair < Dot::kSteps; pair += 2, at += kPairBytes) {
      HWY_UNROLL(8)
      for (size_t i = 0; i < 2 * kPanels; ++i) {
        const size_t p = i / 2;
        const size_t step = i % 2;
        // Several panels at once are bound by memory, and there hints only slow the hardware's own (Zen 5).
        if (step == 0 && kPanels == 1) prefetch(weights[p] + at + kPrefetchBytes, kPairBytes);
        const auto left = Dot::weights(weights[p] + at, step, 0);
        const auto right = Dot::weights(weights[p] + at, step, 1);
        HWY_UNROLL(16)
        for (size_t r = 0; r < kRows; ++r) {
          const Ints word = hn::Set(kI32, words[r * Dot::kSteps + pair + step]);
          sums[p][r][0] = Dot::add(left, word, sums[p][r][0]);
          sums[p][r][1] = Dot::add(right, word, sums[p][r][1]);
        }
      }
    }
  }
  HWY_UNROLL(32)
  for (size_t i = 0; i < kPanels * kRows * 2; ++i) {
    static_cast<typename Dot::Sum*>(out)[i] = sums[i / 2 / kRows][i / 2 % kRows][i % 2];
  }
}

template <class Dot, class WeightType>
struct OnVectors {
  using Weight = WeightType;
  static constexpr size_t kValues = kGroupValues;
  static constexpr size_t kBlockPanels = 4;
  static constexpr size_t kRegisters = HWY_REGISTERS >> HWY_ARCH_WASM;  // WebAssembly may be running on x86

  // The tallest tile's sums fill three quarters of the registers. A short tile waits for memory, which is quickest read
  // in several streams.
  static constexpr size_t kTallest = kRegisters * 3 / 4 / kPanelVectors;
  template <size_t kRows, size_t kPanels>
  static constexpr DenseKernel kKernel{kRows, kPanels, sum_tile<Dot, kRows, kPanels>};
  static constexpr std::array kKernels = {kKernel<1, 4>, kKernel<kTallest / 3, 2>, kKernel<kTallest * 2 / 3, 1>,
                                          kKernel<kTallest, 1>};
};

// Widens both operands to f32.
template <class Weight>
struct DenseFloats : OnVectors<DenseFloats<Weight>, Weight> {
  using Sum = Floats;
  static constexpr std::string_view kName = "f32 multiply-adds";
  static constexpr size_t kSteps = kGroupValues;
  static constexpr size_t kSpan = 512;

  template <class Input>
  static HWY_INLINE void put(const Input* group, int32_t* words) {
    for (size_t i = 0; i < kGroupValues; i += kLanes) hn::StoreU(hn::BitCast(kI32, load(group + i)), kI32, words + i);
  }
  static HWY_INLINE Floats weights(const uint8_t* stored, size_t step, size_t v) {
    if constexpr (std::is_same_v<Weight, hwy::bfloat16_t>) {
      const Ints pairs = hn::BitCast(kI32, hn::LoadU(kU8, stored + v * kVectorBytes));
      return hn::BitCast(kF32, step == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(kI32, ~0xffff)));
    } else {
      return load(reinterpret_cast<const Weight*>(stored) + step * kPanelOutputs + v * kLanes);
    }
  }
  static HWY_INLINE Floats add(Floats weights, Ints word, Floats sum) {
    return hn::MulAdd(weights, hn::BitCast(kF32, word), sum);
  }
};

#if HWY_NATIVE_DOT_BF16 || HWY_TARGET == HWY_AVX3_DL
// Multiplies pairs of bf16 in one instruction.
struct DenseBf16 : OnVectors<DenseBf16, hwy::bfloat16_t> {
  using Sum = Floats;
  static constexpr std::string_view kName = "bf16 dots";
  static constexpr size_t kSteps = kGroupValues / 2;
  static constexpr size_t kSpan = 2048;

  static HWY_INLINE void put(const Weight* group, int32_t* words) {
    std::memcpy(words, group, kValues * sizeof(Weight));
  }
  static HWY_INLINE Bytes weights(const uint8_t* stored, size_t step, size_t v) {
    return hn::LoadU(kU8, stored + (step * kPanelVectors + v) * kVectorBytes);
  }
#if HWY_TARGET == HWY_AVX3_DL
  // Highway has this only in a further target, for which every kernel would be compiled once more.
  static bool usable() { return __builtin_cpu_supports("avx512bf16"); }
  static HWY_INLINE Floats add(Bytes weights, Ints word, Floats sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(word.raw));
    return sum;
  }
#else
  static bool usable() { return true; }
  static HWY_INLINE Floats add(Bytes weights, Ints word, Floats sum) {
    constexpr hn::ScalableTag<Weight> kBF16;
    return hn::ReorderWidenMulAccumulate(kF32, hn::BitCast(kBF16, weights), hn::BitCast(kBF16, word), sum, sum);
  }
#endif
};
#endif

// Its `put` returns lanes that add up to the inputs' sum, for DotBytes::offset_for.
struct DenseInt8 : OnVectors<DenseInt8, int8_t> {
  using Sum = Ints;
  static constexpr size_t kSteps = DotBytes::kSteps;
  static constexpr std::string_view kName = kSteps == DotBytes::kCodeVectors ? "int8 dots" : "int16 dots";
  static constexpr size_t kSpan = kInt8Span;

  static HWY_INLINE Ints put(const int8_t* group, int32_t* words) {
    return put_codes<DotBytes>(group, reinterpret_cast<DotBytes::Value*>(words));
  }
  static HWY_INLINE Bytes weights(const uint8_t* stored, size_t step, size_t v) {
    const size_t vector = DotBytes::code_vector(step) * kPanelVectors + v;
    return DotBytes::unpack(hn::LoadU(kU8, stored + vector * kVectorBytes), step);
  }
  static HWY_INLINE Ints add(Bytes weights, Ints word, Ints sum) { return DotBytes::add(weights, word, sum, 0); }
};

#if WEFT_AMX && HWY_TARGET == HWY_AVX3_DL
template <class WeightType, class Lane>
struct DenseAmx {
  using Weight = WeightType;
  using Sum = hn::Vec<hn::ScalableTag<Lane>>;
  static constexpr std::string_view kName = "AMX tiles";
  static constexpr size_t kSteps = 16;
  static constexpr size_t kValues = kSteps * sizeof(int32_t) / sizeof(Weight);
  static constexpr size_t kSpan = std::is_integral_v<Lane> ? kInt8Span : 2048;
  static constexpr size_t kBlockPanels = 8;  // these processors have 2 MiB of L2
  static constexpr size_t kTallest = 32;
  static constexpr std::array kKernels = {DenseKernel{16, 2, amx::sum_tile<Lane, 16>},
                                          DenseKernel{32, 1, amx::sum_tile<Lane, 32>}};

  static HWY_INLINE void put(const Weight* group, int32_t* words) {
    std::memcpy(words, group, kValues * sizeof(Weight));
  }
};
#endif

// Returns `use.operator()<Dot, Input>()` for the best dot that multiplies these elements here.
template <class Use>
auto with_dense_dot(Element input, Element weights, const Use& use) {
  using Bf16 = hwy::bfloat16_t;
#if WEFT_AMX && HWY_TARGET == HWY_AVX3_DL
  if (input == Element::int8 && amx::available()) return use.template operator()<DenseAmx<int8_t, int32_t>, int8_t>();
  if (input == Element::bf16 && amx::available()) return use.template operator()<DenseAmx<Bf16, float>, Bf16>();
#endif
#if HWY_NATIVE_DOT_BF16 || HWY_TARGET == HWY_AVX3_DL
  if (input == Element::bf16 && DenseBf16::usable()) return use.template operator()<DenseBf16, Bf16>();
#endif
  const auto widened = [&]<class Weight>(Weight) {
    if (input == Element::f32) return use.template operator()<DenseFloats<Weight>, float>();
    return use.template operator()<DenseFloats<Weight>, Weight>();
  };
  if (weights == Element::int8) return use.template operator()<DenseInt8, int8_t>();
  if (weights == Element::f32) return widened(float());
  return weights == Element::f16 ? widened(hwy::float16_t()) : widened(Bf16());
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
