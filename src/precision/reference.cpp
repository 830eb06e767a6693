#include "precision/reference.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/arithmetic.h"
#include "cpu/dense_product.h"

namespace weft::precision {
namespace {

// Outputs are taken a strip at a time, whose weights stay in the cache while the rows of x pass by.
constexpr size_t kStripOutputs = 16;

}  // namespace

std::vector<double> reference_product(const Matrix& x, const Matrix& w_rows, cpu::ThreadPool& pool) {
  constexpr size_t kStripFeatures = 256;
  const size_t outputs = w_rows.rows;
  std::vector<double> product(x.rows * outputs);
  pool.run(divide_up(outputs, kStripOutputs), 1, [&](cpu::Range range) {
    double strip[kStripFeatures][kStripOutputs] = {};
    for (size_t first_feature = 0; first_feature < x.columns; first_feature += kStripFeatures) {
      const size_t features = std::min(kStripFeatures, x.columns - first_feature);
      for (size_t first = range.begin * kStripOutputs; first < range.end * kStripOutputs; first += kStripOutputs) {
        const size_t count = std::min(kStripOutputs, outputs - first);
        for (size_t n = 0; n < count; ++n) {
          for (size_t k = 0; k < features; ++k) strip[k][n] = w_rows.row(first + n)[first_feature + k];
        }
        for (size_t m = 0; m < x.rows; ++m) {
          const float* inputs = &x.row(m)[first_feature];
          double sums[kStripOutputs] = {};
          for (size_t k = 0; k < features; ++k) {
            for (size_t n = 0; n < kStripOutputs; ++n) sums[n] += inputs[k] * strip[k][n];
          }
          for (size_t n = 0; n < count; ++n) product[m * outputs + first + n] += sums[n];
        }
      }
    }
  });
  return product;
}

Errors errors_of(std::span<const float> output, std::span<const double> reference) {
  double largest = 0, error_squares = 0, reference_squares = 0;
  for (size_t i = 0; i < output.size(); ++i) {
    const double error = output[i] - reference[i];
    largest = std::max(largest, std::abs(error));
    error_squares += error * error;
    reference_squares += reference[i] * reference[i];
  }
  return {largest, error_squares == 0 ? 0 : std::sqrt(error_squares / reference_squares)};
}

bool output_is_plausible(const Quantized& x, const Quantized& w, std::span<const float> output) {
  constexpr size_t kSamples = 62;  // the steps between them are a prime share of the output, so they follow no tiling
  constexpr double kTiny = 1e-30;  // devices may flush subnormal numbers
  const double tolerance = 1e-4 + 0x1p-23 * static_cast<double>(x.width());
  std::vector<float> a(x.width()), b(w.width());
  for (size_t sample = 0; sample < kSamples; ++sample) {
    const size_t index = (output.size() - 1) * sample / (kSamples - 1);
    x.decode(index / w.rows, a.data());
    w.decode(index % w.rows, b.data());
    double sum = 0, bound = 0;
    for (size_t k = 0; k < a.size(); ++k) {
      const double term = double{a[k]} * b[k];
      sum += term;
      bound += tolerance * std::abs(term) + kTiny * (1.0 + std::abs(a[k]) + std::abs(b[k]));
    }
    if (std::abs(output[index] - sum) > bound) return false;
  }
  return true;
}

bool sums_are_exact(const Quantized& x, const Quantized& w, std::span<const int32_t> sums, cpu::ThreadPool& pool) {
  constexpr size_t kRun = 1024;  // its sum is under 2^24, and 32-bit lanes make the check several times quicker
  const size_t width = x.width();
  const auto dot = [&](const int8_t* a, const int8_t* b, size_t count) {
    int64_t total = 0;
    for (size_t first = 0; first < count; first += kRun) {
      int32_t sum = 0;
      for (size_t k = first; k < std::min(count, first + kRun); ++k) sum += a[k] * b[k];
      total += sum;
    }
    return total;
  };
  std::atomic<bool> exact = sums.size() == divide_up(width, cpu::kInt8Span) * x.rows * w.rows;
  pool.run(divide_up(w.rows, kStripOutputs), 1, [&](cpu::Range range) {
    for (size_t strip = range.begin; strip < range.end && exact; ++strip) {
      for (size_t m = 0; m < x.rows; ++m) {
        for (size_t n = strip * kStripOutputs; n < std::min(w.rows, (strip + 1) * kStripOutputs); ++n) {
          for (size_t span = 0, k = 0; k < width; ++span, k += cpu::kInt8Span) {
            const int64_t expected = dot(x.codes(m) + k, w.codes(n) + k, std::min(cpu::kInt8Span, width - k));
            if (sums[(span * x.rows + m) * w.rows + n] != expected) exact = false;
          }
        }
      }
    }
  });
  return exact;
}

}  // namespace weft::precision
