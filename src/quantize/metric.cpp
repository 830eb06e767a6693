#include "quantize/metric.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::fitting {
namespace {

// Of each diagonal entry. It outweighs f32's rounding in the sums and in the factorisation.
constexpr float kOwnDamping = 1e-3F;
// Of the median entry, when there are as many samples as dimensions.
constexpr float kSamplingDamping = 0.5F;

// Cholesky's factorisation of the leading rows of a symmetric matrix, in place. It reads nothing below the diagonal.
void factorize(View rows, float least_pivot, Pool* pool) {
  if (rows.rows == 1) {
    rows(0, 0) = std::max(rows(0, 0), least_pivot);
    return scale(rows.row(0), 1 / std::sqrt(rows(0, 0)));
  }
  const size_t half = rows.rows / 2;
  factorize(rows.row_range(0, half), least_pivot, pool);
  const View done = rows.row_range(0, half).column_range(half);
  const View rest = rows.row_range(half).column_range(half);
  add_product(rest, {done.column_range(0, rest.rows).transposed(), done, -1, true}, pool);
  factorize(rest, least_pivot, pool);
}

std::vector<uint32_t> order_by_importance(std::span<const float> importance, size_t group) {
  std::vector<float> totals(importance.size() / group);
  for (size_t i = 0; i < importance.size(); ++i) totals[i / group] += importance[i];
  std::vector<uint32_t> order(importance.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint32_t i) { return std::tuple(totals[i / group], i / group, importance[i], i); });
  return order;
}

// The median, since a few huge features would set the mean. It is never zero.
float typical(std::vector<float> values) {
  std::erase_if(values, [](float value) { return value < 1e-25F; });
  if (values.empty()) return 1e-25F;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

Dense Metric::arrange(View values) const {
  Dense arranged = Dense::uninitialized(size(), values.columns);
  for (size_t i = 0; i < size(); ++i) copy(values.row_range(order[i], 1), arranged.row_range(i, 1));
  return arranged;
}

Metric make_metric(View gram, const MetricOptions& options, Pool* pool) {
  const size_t size = gram.rows;
  std::vector<float> diagonal(size);
  for (size_t i = 0; i < size; ++i) diagonal[i] = gram(i, i);
  const float scarcity = static_cast<float>(size) / static_cast<float>(options.samples);
  const float damping = typical(diagonal) * (options.damping + kSamplingDamping * scarcity);

  Metric metric{order_by_importance(diagonal, options.group), Dense(size, size)};
  for (size_t i = 0; i < size; ++i) {
    const uint32_t row = metric.order[i];
    metric.factor(i, i) = diagonal[row] * (1 + kOwnDamping) + damping;
    for (size_t j = i + 1; j < size && !options.diagonal; ++j) {
      metric.factor(i, j) = gram(std::min(row, metric.order[j]), std::max(row, metric.order[j]));
    }
  }
  factorize(metric.factor, damping, pool);
  for (size_t i = 0; i < size; ++i) std::fill_n(&metric.factor(i, 0), i, 0.0F);
  return metric;
}

void solve_upper(View triangle, View values, Pool* pool) {
  if (values.rows == 1) return scale(values.row(0), 1 / triangle(0, 0));
  const size_t half = values.rows / 2;
  solve_upper(triangle.square(half, SIZE_MAX), values.row_range(half), pool);
  add_product(values.row_range(0, half), {triangle.row_range(0, half).column_range(half), values.row_range(half), -1},
              pool);
  solve_upper(triangle.square(0, half), values.row_range(0, half), pool);
}

void solve_lower(View triangle, View values, Pool* pool) {
  if (values.rows == 1) return scale(values.row(0), 1 / triangle(0, 0));
  const size_t half = values.rows / 2;
  solve_lower(triangle.square(0, half), values.row_range(0, half), pool);
  add_product(values.row_range(half), {triangle.row_range(half).column_range(0, half), values.row_range(0, half), -1},
              pool);
  solve_lower(triangle.square(half, SIZE_MAX), values.row_range(half), pool);
}

}  // namespace weft::fitting
