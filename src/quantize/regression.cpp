#include "quantize/regression.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "cpu/row_ops.h"

namespace weft::fitting {
namespace {

// The rows of `values` less those of `less`, if there are any, each times the root of its weight.
Dense weighted(View values, View less, std::span<const float> weights, Pool& pool) {
  Dense result = Dense::uninitialized(values.rows, values.columns);
  for_each(pool, values.rows, [&](size_t row) {
    copy(values.row_range(row, 1), result.row_range(row, 1));
    if (less.rows > 0) add_scaled(result.row(row), less.row(row), -1);
    scale(result.row(row), std::sqrt(weights[row]));
  });
  return result;
}

}  // namespace

Regression::Regression(View weights, Pool& pool)
    : weights_(weights), pool_(pool), gram_(weights.columns, weights.columns) {}

void Regression::add(Drifted inputs, Drifted residual, std::span<const float> token_weights) {
  const size_t tokens = token_weights.size();
  const size_t chunk = divide_up(tokens, round_up(divide_up(tokens, 1152), 2));
  drift_of_outputs_ = residual.source.rows > 0 || 2 * weights_.rows < weights_.columns;
  for (size_t first = 0; first < tokens; first += chunk) {
    const auto drift_of = [&](Drifted values) {
      return weighted(values.source.row_range(first, chunk), values.rounded.row_range(first, chunk),
                      token_weights.subspan(first), pool_);
    };
    const Dense rounded = weighted(inputs.rounded.row_range(first, chunk), {}, token_weights.subspan(first), pool_);
    add_product(gram_, {rounded.transposed(), rounded, 1, true}, &pool_);
    if (inputs.source.rows == 0) continue;

    Dense drift = drift_of(inputs);
    if (drift_of_outputs_) {
      Dense total = residual.source.rows > 0 ? drift_of(residual) : Dense(drift.rows, weights_.rows);
      add_product(total, {drift, weights_.transposed()}, &pool_);
      drift = std::move(total);
    }
    Dense& moment = moments_[first / chunk % 2];
    if (moment.empty()) moment = Dense(rounded.columns, drift.columns);
    add_product(moment, {rounded.transposed(), drift}, &pool_);
  }
}

void Regression::correct_weights(const Metric& inputs, std::span<const View> output_grams) {
  constexpr size_t kBand = 32;  // whitened inputs that share a verdict
  if (moments_[1].empty()) return;
  for (Dense& moment : moments_) {
    moment = inputs.arrange(moment);
    solve_lower(inputs.factor.transposed(), moment, &pool_);
    if (!drift_of_outputs_) moment = multiply({moment, weights_.transposed()}, &pool_);
  }
  std::vector<float> importance;
  for (const View& block : output_grams) {
    for (size_t i = 0; i < block.rows; ++i) importance.push_back(block(i, i));
  }

  const auto& [change, other] = moments_;
  for_each(pool_, divide_up(change.rows, kBand), [&](size_t band) {
    const size_t end = std::min((band + 1) * kBand, change.rows);
    std::vector<float> scratch(importance.size());
    const auto inner = [&](std::span<const float> a, std::span<const float> b) {
      cpu::multiply(a, importance.data(), scratch.data());
      return double{dot(scratch, b)};
    };
    double signal = 0, total = 0;
    for (size_t row = band * kBand; row < end; ++row) {
      signal += 4 * inner(change.row(row), other.row(row));
      add_scaled(change.row(row), other.row(row), 1);
      total += inner(change.row(row), change.row(row));
    }
    const float trust = signal > 0 && total > 0 ? static_cast<float>(std::min(signal / total, 1.0)) : 0;
    for (size_t row = band * kBand; row < end; ++row) scale(change.row(row), trust);
  });
  solve_upper(inputs.factor, change, &pool_);
  for_each(pool_, weights_.rows, [&](size_t row) {
    for (size_t j = 0; j < inputs.size(); ++j) weights_(row, inputs.order[j]) += change(j, row);
  });
}

}  // namespace weft::fitting
