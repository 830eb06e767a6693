#pragma once

#include <span>
#include <vector>

#include "precision/quantized.h"

// What products are judged against, in plain loops that share no code with the kernels.
namespace weft::precision {

// x times the transpose of `w_rows`, in f64.
std::vector<double> reference_product(const Matrix& x, const Matrix& w_rows, cpu::ThreadPool& pool);

struct Errors {
  double max_absolute;
  double relative_l2;  // 0 if the output is exact, even if that is all zeros
};

Errors errors_of(std::span<const float> output, std::span<const double> reference);

// Whether some outputs, spread over all, are near the products of the rounded operands. It keeps a miscompiled kernel
// from passing as a format's error.
bool output_is_plausible(const Quantized& x, const Quantized& w, std::span<const float> output);

// Whether Product::integer_sums are what 64-bit integers give.
bool sums_are_exact(const Quantized& x, const Quantized& w, std::span<const int32_t> sums, cpu::ThreadPool& pool);

}  // namespace weft::precision
