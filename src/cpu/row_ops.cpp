#include "cpu/row_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/row_ops.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled for each target.
#include <hwy/contrib/math/math-inl.h>

#include "cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// Writes `function` of each vector.
template <class Function>
HWY_INLINE void map(std::span<const float> input, float* output, const Function& function) {
  for_each_vector(input.size(), [&](size_t i, auto n) { store(function(load(&input[i], n)), output + i, n); });
}

// The sum of `function` over the values.
template <class Function>
HWY_INLINE float sum_of(std::span<const float> values, const Function& function) {
  Floats sum = splat(0);
  for_each_vector(values.size(),
                  [&](size_t i, auto n) { sum = hn::Add(sum, fill_rest(function(load(&values[i], n)), n, splat(0))); });
  return hn::ReduceSum(kF32, sum);
}

float sum(std::span<const float> values) {
  return sum_of(values, [](Floats x) { return x; });
}

HWY_INLINE Floats times_sigmoid(Floats value, Floats logit) {
  const Floats exponent = hn::Min(hn::Neg(logit), splat(-kLeastExponent));
  return hn::Div(value, hn::Add(splat(1), hn::Exp(kF32, exponent)));
}

void add(std::span<const float> left, const float* right, float* output) {
  for_each_vector(left.size(),
                  [&](size_t i, auto n) { store(hn::Add(load(&left[i], n), load(right + i, n)), output + i, n); });
}

void multiply(std::span<const float> left, const float* right, float* output) {
  for_each_vector(left.size(),
                  [&](size_t i, auto n) { store(hn::Mul(load(&left[i], n), load(right + i, n)), output + i, n); });
}

void normalize(const op::Norm& norm, NormWeights weights, std::span<const float> input, float* output) {
  const auto count = static_cast<float>(input.size());
  const Floats center = splat(norm.centered ? sum(input) / count : 0);
  const float squares = sum_of(input, [&](Floats x) { return hn::Mul(hn::Sub(x, center), hn::Sub(x, center)); });
  const Floats factor = splat(1 / std::sqrt(squares / count + norm.epsilon));
  for_each_vector(input.size(), [&](size_t i, auto n) {
    store(hn::Mul(hn::Mul(hn::Sub(load(&input[i], n), center), factor), load(weights.scale + i, n)), output + i, n);
  });
  if (weights.bias != nullptr) add({output, input.size()}, weights.bias, output);
}

void rotate(const op::Rope& rope, const float* rotation, std::span<const float> input, float* output) {
  const float* sines = rotation + rope.head_size;
  for (size_t head = 0; head < input.size(); head += rope.head_size) {
    for_each_vector(rope.head_size, [&](size_t i, auto n) {
      const Floats x = load(&input[head + i], n);
      const Floats crossed = hn::Mul(hn::Reverse2(kF32, x), load(sines + i, n));
      store(hn::MulAdd(x, load(rotation + i, n), crossed), output + head + i, n);
    });
  }
}

void activate(op::Activation activation, std::span<const float> input, float* output) {
  switch (activation) {
    case op::Activation::silu:
      return map(input, output, [](Floats x) { return times_sigmoid(x, x); });
    case op::Activation::gelu_tanh:
      return map(input, output, [](Floats x) {  // (1 + tanh(y)) / 2 = sigmoid(2y)
        constexpr float kLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
        return times_sigmoid(x, hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.044715F * kLinear), splat(kLinear))));
      });
  }
}

bool all_finite(std::span<const float> values) { return std::isfinite(largest_magnitude(values)); }

float maximum(std::span<const float> values) {
  Floats peak = splat(-std::numeric_limits<float>::infinity());
  for_each_vector(values.size(),
                  [&](size_t i, auto n) { peak = hn::Max(peak, fill_rest(load(&values[i], n), n, peak)); });
  return hn::ReduceMax(kF32, peak);
}

void exponentiate(std::span<float> values, float factor) {
  const Floats peak = splat(maximum(values));
  map(values, values.data(), [&](Floats x) {
    const Floats exponent = hn::Mul(hn::Sub(x, peak), splat(factor));
    return flush_tiny_powers(exponent, hn::Exp(kF32, exponent));
  });
}

std::string_view instruction_set() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(normalize);
HWY_EXPORT(rotate);
HWY_EXPORT(activate);
HWY_EXPORT(add);
HWY_EXPORT(multiply);
HWY_EXPORT(all_finite);
HWY_EXPORT(sum);
HWY_EXPORT(maximum);
HWY_EXPORT(exponentiate);
HWY_EXPORT(instruction_set);

void normalize(const op::Norm& norm, NormWeights weights, std::span<const float> input, float* output) {
  HWY_DYNAMIC_DISPATCH(normalize)(norm, weights, input, output);
}

void write_rotation(const op::Rope& rope, uint32_t position, float* rotation) {
  float* sines = rotation + rope.head_size;
  std::fill_n(rotation, rope.head_size, 1.0F);
  std::fill_n(sines, rope.head_size, 0.0F);
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double angle = static_cast<double>(position) * rope.frequencies[pair];  // f32 would lose the phase
    rotation[2 * pair] = rotation[2 * pair + 1] = static_cast<float>(std::cos(angle));
    sines[2 * pair + 1] = static_cast<float>(std::sin(angle));
    sines[2 * pair] = -sines[2 * pair + 1];
  }
}

void rotate(const op::Rope& rope, const float* rotation, std::span<const float> input, float* output) {
  HWY_DYNAMIC_DISPATCH(rotate)(rope, rotation, input, output);
}

void activate(op::Activation activation, std::span<const float> input, float* output) {
  HWY_DYNAMIC_DISPATCH(activate)(activation, input, output);
}

void add(std::span<const float> left, const float* right, float* output) {
  HWY_DYNAMIC_DISPATCH(add)(left, right, output);
}

void multiply(std::span<const float> left, const float* right, float* output) {
  HWY_DYNAMIC_DISPATCH(multiply)(left, right, output);
}

bool all_finite(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(all_finite)(values); }
float sum(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(sum)(values); }
float maximum(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(maximum)(values); }
void exponentiate(std::span<float> values, float factor) { HWY_DYNAMIC_DISPATCH(exponentiate)(values, factor); }
std::string_view instruction_set() { return HWY_DYNAMIC_DISPATCH(instruction_set)(); }

}  // namespace weft::cpu
#endif
