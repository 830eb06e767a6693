#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace weft::precision {

// Of a product x [M, K] times w [K, N].
struct Shape {
  uint64_t batch = 64;
  uint64_t features = 128;
  uint64_t outputs = 64;

  double operations() const { return 2.0 * static_cast<double>(batch * features) * static_cast<double>(outputs); }
  std::string text() const;  // such as "64x128x64"
  // Throws if it is empty, past a limit, or too large to measure in this machine's memory.
  void check() const;
};

// Takes "M,K,N" or "MxKxN".
Shape parse_shape(std::string_view text);

// Row-major.
struct Matrix {
  size_t rows = 0;
  size_t columns = 0;
  std::vector<float> values;

  std::span<const float> row(size_t index) const { return std::span(values).subspan(index * columns, columns); }
  Matrix transposed() const;
};

struct Operands {
  Matrix x;
  Matrix w;

  Shape shape() const { return {x.rows, x.columns, w.columns}; }
  // Throws if they cannot be multiplied, or hold a value that is not finite.
  void check() const;
  // Of x's bytes, then w's.
  std::string sha256() const;
};

// x is standard normal, and w is standard normal over sqrt(K).
Operands seeded_operands(const Shape& shape, uint32_t seed);

// The tensors `x` and `w`.
Operands read_safetensors_operands(const std::filesystem::path& path);
Operands read_npy_operands(const std::filesystem::path& x, const std::filesystem::path& w);
// Nothing but x's little-endian f32 values, then w's.
Operands read_raw_operands(const std::filesystem::path& path, const Shape& shape);

// Multiplies column 0 of x.
Operands with_outlier(Operands operands, float factor);

}  // namespace weft::precision
