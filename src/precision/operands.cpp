#include "precision/operands.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/formatted.h"
#include "base/mapped_file.h"
#include "cpu/memory.h"
#include "files/digest.h"
#include "files/npy.h"
#include "files/safetensors.h"
#include "precision/normal_numbers.h"
#include "precision/quantized.h"

namespace weft::precision {
namespace {

constexpr uint64_t kLongestSide = 1 << 24;
constexpr double kMostMultiplies = 0x1p40;

void check_sides(const Shape& x_and_outputs, uint64_t w_rows) {
  const auto [batch, features, outputs] = x_and_outputs;
  if (features != w_rows) {
    fail(ErrorKind::invalid_input, "the shapes do not match: x is [{}, {}], so w needs {} rows, but it is [{}, {}]{}",
         batch, features, features, w_rows, outputs, features == outputs ? "; transpose it" : "");
  }
  x_and_outputs.check();
}

void check_finite(const Matrix& matrix, std::string_view name) {
  const auto found = std::ranges::find_if_not(matrix.values, [](float value) { return std::isfinite(value); });
  if (found == matrix.values.end()) return;
  const auto index = static_cast<size_t>(found - matrix.values.begin());
  fail(ErrorKind::invalid_input, "{}[{}, {}] is {}, but every value must be finite", name, index / matrix.columns,
       index % matrix.columns, std::isnan(*found) ? "NaN" : "infinite");
}

Operands operands_of(const StoredTensor& x, const StoredTensor& w) {
  for (const StoredTensor* tensor : {&x, &w}) {
    if (tensor->shape.size() == 2) continue;
    fail(ErrorKind::invalid_input, "{} must be a matrix, but its shape has {} dimension{}", tensor == &x ? "x" : "w",
         tensor->shape.size(), tensor->shape.size() == 1 ? "" : "s");
  }
  check_sides({x.shape[0], x.shape[1], w.shape[1]}, w.shape[0]);
  return {{x.shape[0], x.shape[1], read_floats(x).get()}, {w.shape[0], w.shape[1], read_floats(w).get()}};
}

}  // namespace

std::string Shape::text() const { return formatted("{}x{}x{}", batch, features, outputs); }

void Shape::check() const {
  const auto [least, most] = std::minmax({batch, features, outputs});
  if (least == 0) fail(ErrorKind::invalid_input, "the shape {} is empty: M, K and N must be at least 1", text());
  if (most > kLongestSide)
    fail(ErrorKind::invalid_input, "the shape {} has a side over the limit of {}", text(), kLongestSide);
  if (operations() / 2 > kMostMultiplies) {
    fail(ErrorKind::invalid_input, "the shape {} is too large: M * K * N is over the limit of 2^40", text());
  }
  // Up to five f32 copies of the operands, and of the output the f64 reference, the integer sums and two copies.
  const uint64_t values = (batch + round_up(outputs, 32)) * round_up(features, kWidthStep);
  cpu::require_memory(20 * (values + batch * outputs), "the shape " + text());
}

Shape parse_shape(std::string_view text) {
  std::array<uint64_t, 3> sides{};
  std::string_view rest = text;
  for (uint64_t& side : sides) {
    const size_t end = &side == &sides.back() ? rest.size() : rest.find_first_of(",xX");
    const std::string_view digits = trim(rest.substr(0, end));
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), side);
    if (end == std::string_view::npos || error != std::errc() || stop != digits.data() + digits.size()) {
      fail(ErrorKind::invalid_input, "the shape '{}' is not three whole numbers, as M,K,N", text);
    }
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  const Shape shape{sides[0], sides[1], sides[2]};
  shape.check();
  return shape;
}

Matrix Matrix::transposed() const {
  constexpr size_t kBandRows = 16;  // a cache line of the result
  Matrix result{columns, rows, std::vector<float>(values.size())};
  for (size_t band = 0; band < rows; band += kBandRows) {
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = band; row < std::min(rows, band + kBandRows); ++row) {
        result.values[column * rows + row] = values[row * columns + column];
      }
    }
  }
  return result;
}

void Operands::check() const {
  check_sides(shape(), w.rows);
  if (x.values.size() != x.rows * x.columns || w.values.size() != w.rows * w.columns) {
    fail(ErrorKind::invalid_input, "the operands' values do not fill the shape {}", shape().text());
  }
  check_finite(x, "x");
  check_finite(w, "w");
}

std::string Operands::sha256() const {
  return Digest().add(std::as_bytes(std::span(x.values))).add(std::as_bytes(std::span(w.values))).hex();
}

Operands seeded_operands(const Shape& shape, uint32_t seed) {
  shape.check();
  NormalNumbers numbers(seed);
  const auto draw = [&](size_t rows, size_t columns, double divisor) {
    Matrix matrix{rows, columns, std::vector<float>(rows * columns)};
    for (float& value : matrix.values) value = static_cast<float>(numbers.next() / divisor);
    return matrix;
  };
  return {draw(shape.batch, shape.features, 1), draw(shape.features, shape.outputs, std::sqrt(shape.features))};
}

Operands read_safetensors_operands(const std::filesystem::path& path) {
  const Safetensors file = read_safetensors(map_file(path), path.string()).get();
  for (const char* name : {"x", "w"}) {
    if (file.find(name)) continue;
    fail(ErrorKind::invalid_input, "{} has no tensor named {}; it needs x [M, K] and w [K, N]", path.string(), name);
  }
  return operands_of(*file.find("x"), *file.find("w"));
}

Operands read_npy_operands(const std::filesystem::path& x, const std::filesystem::path& w) {
  const StoredTensor first = read_npy(x);
  return operands_of(first, read_npy(w));
}

Operands read_raw_operands(const std::filesystem::path& path, const Shape& shape) {
  shape.check();
  const auto file = map_file(path);
  const uint64_t x_bytes = shape.batch * shape.features * sizeof(float);
  const uint64_t w_bytes = shape.features * shape.outputs * sizeof(float);
  if (file->size() != x_bytes + w_bytes) {
    fail(ErrorKind::invalid_input, "{} has {} bytes, but the shape {} needs {}", path.string(), file->size(),
         shape.text(), x_bytes + w_bytes);
  }
  return operands_of({TensorType::f32, {shape.batch, shape.features}, slice(file, 0, x_bytes)},
                     {TensorType::f32, {shape.features, shape.outputs}, slice(file, x_bytes, w_bytes)});
}

Operands with_outlier(Operands operands, float factor) {
  for (size_t row = 0; row < operands.x.rows; ++row) operands.x.values[row * operands.x.columns] *= factor;
  check_finite(operands.x, formatted("with the outlier factor {}, x", factor));
  return operands;
}

}  // namespace weft::precision
