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

void scale(std::span<const float> input, float factor, float* output) {
  map(input, output, [&](Floats x) { return hn::Mul(x, splat(factor)); });
}

void softcap(float limit, std::span<const float> input, float* output) {
  map(input, output, [&](Floats x) {  // a NaN stays one
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Mul(hn::Tanh(kF32, hn::Mul(x, splat(1 / limit))), splat(limit)));
  });
}

void normalize(const op::Norm& norm, NormWeights weights, std::span<const float> input, float* output) {
  const auto count = static_cast<float>(input.size());
  const Floats center = splat(norm.centered ? sum(input) / count : 0);
  const float squares = sum_of(input, [&](Floats x) { return hn::Mul(hn::Sub(x, center), hn::Sub(x, center)); });
  const Floats factor = splat(1 / std::sqrt(squares / count + norm.epsilon));
  map(input, output, [&](Floats x) { return hn::Mul(hn::Sub(x, center), factor); });
  if (weights.scale != nullptr) multiply({output, input.size()}, weights.scale, output);
  if (weights.bias != nullptr) add({output, input.size()}, weights.bias, output);
}

void rotate(const op::Rope& rope, const float* rotation, std::span<const float> input, float* output) {
  const float* sines = rotation + rope.head_size;
  for (size_t head = 0; head < input.size(); head += rope.head_size) {
    if (rope.pairs == op::Rope::Pairs::halves) {
      const size_t half = rope.frequencies.size();
      for_each_vector(half, [&](size_t i, auto n) {
        const Floats x = load(&input[head + i], n), y = load(&input[head + half + i], n);
        const Floats cosine = load(rotation + i, n), sine = load(sines + half + i, n);
        store(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), output + head + i, n);
        store(hn::MulAdd(x, sine, hn::Mul(y, cosine)), output + head + half + i, n);
      });
      for (size_t i = head + 2 * half; i < head + rope.head_size; ++i) output[i] = input[i];
      continue;
    }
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
    case op::Activation::sigmoid:
      return map(input, output, [](Floats x) { return times_sigmoid(splat(1), x); });
    case op::Activation::gelu_tanh:
      return map(input, output, [](Floats x) {  // (1 + tanh(y)) / 2 = sigmoid(2y)
        constexpr float kLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
        return times_sigmoid(x, hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.044715F * kLinear), splat(kLinear))));
      });
  }
}

// The state's columns are independent, so each is read and then updated while it is in the processor's cache.
void apply_delta(const DeltaInputs& inputs, float* state, float* output) {
  const size_t size = inputs.query.size();
  const auto unit = [](std::span<const float> values) {
    return 1 / std::sqrt(sum_of(values, [](Floats x) { return hn::Mul(x, x); }) + op::DeltaRule::kEpsilon);
  };
  const float key_unit = unit({inputs.key, size});
  const Floats output_factor = splat(unit(inputs.query) / std::sqrt(static_cast<float>(size)));
  for_each_vector(size, [&](size_t column, auto n) {
    Floats recalled = splat(0), read = splat(0);
    for (size_t i = 0; i < size; ++i)
      recalled = hn::MulAdd(load(state + i * size + column, n), splat(inputs.key[i]), recalled);
    const Floats missing = hn::NegMulAdd(recalled, splat(inputs.decay * key_unit), load(inputs.value + column, n));
    const Floats change = hn::Mul(missing, splat(inputs.strength * key_unit));
    for (size_t i = 0; i < size; ++i) {
      float* cells = state + i * size + column;
      const Floats updated = hn::MulAdd(change, splat(inputs.key[i]), hn::Mul(load(cells, n), splat(inputs.decay)));
      store(updated, cells, n);
      read = hn::MulAdd(updated, splat(inputs.query[i]), read);
    }
    store(hn::Mul(read, output_factor), output + column, n);
  });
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
HWY_EXPORT(scale);
HWY_EXPORT(softcap);
HWY_EXPORT(apply_delta);
HWY_EXPORT(add);
HWY_EXPORT(multiply);
HWY_EXPORT(all_finite);
HWY_EXPORT(sum);
HWY_EXPORT(maximum);
HWY_EXPORT(exponentiate);
HWY_EXPORT(instruction_set);

void normalize(const op::Norm& norm, NormWeights weights, std::span<const float> input, float* output) {
  const size_t size = norm.head_size > 0 ? norm.head_size : input.size();
  for (size_t first = 0; first < input.size(); first += size) {
    HWY_DYNAMIC_DISPATCH(normalize)(norm, weights, input.subspan(first, size), output + first);
  }
}

void write_rotation(const op::Rope& rope, uint32_t position, float* rotation) {
  float* sines = rotation + rope.head_size;
  std::fill_n(rotation, rope.head_size, 1.0F);
  std::fill_n(sines, rope.head_size, 0.0F);
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double angle = static_cast<double>(position) * rope.frequencies[pair];  // f32 would lose the phase
    const bool adjacent = rope.pairs == op::Rope::Pairs::adjacent;
    const size_t x = adjacent ? 2 * pair : pair, y = x + (adjacent ? 1 : rope.frequencies.size());
    rotation[x] = rotation[y] = rope.gain * static_cast<float>(std::cos(angle));
    sines[y] = rope.gain * static_cast<float>(std::sin(angle));
    sines[x] = -sines[y];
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

void multiply(std::span<const float> input, float factor, float* output) {
  HWY_DYNAMIC_DISPATCH(scale)(input, factor, output);
}

void softcap(float limit, std::span<const float> input, float* output) {
  HWY_DYNAMIC_DISPATCH(softcap)(limit, input, output);
}

void convolve(std::span<const float> input, std::span<const float> filter, float* state, float* output) {
  const size_t width = input.size(), taps = filter.size() / width;
  for (size_t i = 0; i < width; ++i) output[i] = input[i] * filter[i * taps + taps - 1];
  for (size_t tap = 0; tap + 1 < taps; ++tap) {
    float* earlier = state + tap * width;
    for (size_t i = 0; i < width; ++i) output[i] += earlier[i] * filter[i * taps + tap];
    std::copy_n(tap + 2 < taps ? earlier + width : input.data(), width, earlier);
  }
}

DeltaInputs::DeltaInputs(const op::DeltaRule& rule, size_t head, std::array<const float*, 3> rows,
                         std::array<const float*, 2> weights)
    : query(rows[0] + head % rule.key_heads * rule.head_size, rule.head_size),
      key(query.data() + size_t{rule.key_heads} * rule.head_size),
      value(rows[0] + (size_t{2} * rule.key_heads + head) * rule.head_size),
      strength(1 / (1 + std::exp(-rows[2][head]))) {
  const float a = rows[1][head] + weights[1][head];
  decay = std::exp(weights[0][head] * (std::max(a, 0.0F) + std::log1p(std::exp(-std::abs(a)))));
}

void apply_delta(const DeltaInputs& inputs, float* state, float* output) {
  HWY_DYNAMIC_DISPATCH(apply_delta)(inputs, state, output);
}

bool all_finite(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(all_finite)(values); }
float sum(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(sum)(values); }
float maximum(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(maximum)(values); }
void exponentiate(std::span<float> values, float factor) { HWY_DYNAMIC_DISPATCH(exponentiate)(values, factor); }
std::string_view instruction_set() { return HWY_DYNAMIC_DISPATCH(instruction_set)(); }

}  // namespace weft::cpu
#endif
