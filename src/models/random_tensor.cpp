#include "models/random_tensor.h"

#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>

#include "base/error.h"
#include "graph/sampling.h"
#include "models/row_source.h"

namespace weft {
namespace {

constexpr uint32_t kPoolPieces = 256;
constexpr float kFaint = 1.0F / 16;

uint32_t piece_values(const Format& format) { return std::lcm(32U, format.block_values); }

// Encoding fresh values would take longer than loading them. So a small pool of short pieces is encoded once, and each
// row is a seeded choice from it, which works for any format at the speed of copying.
class PooledRows final : public RowSource {
 public:
  explicit PooledRows(const RandomMatrix& matrix, const Format& format)
      : RowSource(matrix.rows, format.bytes(matrix.columns)),
        matrix_(matrix),
        piece_bytes_(format.bytes(piece_values(format))) {
    const uint32_t pieces = matrix.faint_rows > 0 ? 2 * kPoolPieces : kPoolPieces;
    std::vector<float> values;
    uint32_t draws = 0;
    const auto uniform = [&] { return sampling_draw(matrix.seed, draws++); };
    for (uint32_t piece = 0; piece < pieces; piece += 2) {
      // The difference of two uniform numbers has variance 1/6.
      const float scale =
          (0.5F + uniform()) * std::sqrt(6 / static_cast<float>(matrix.columns)) * (piece < kPoolPieces ? 1 : kFaint);
      for (uint32_t i = 0; i < piece_values(format); ++i) {
        const float first = uniform();
        values.push_back(scale * (first - uniform()));
      }
      // Every other piece is the last one negated. Otherwise all rows would share the pool's chance mean.
      for (uint32_t i = 0; i < piece_values(format); ++i)
        values.push_back(-values[values.size() - piece_values(format)]);
    }
    pool_.resize(format.bytes(values.size()));
    format.encode(values, pool_);
  }

 private:
  Task<> read_rows(uint64_t first_row, std::span<std::byte> out) const override {
    for (uint64_t row = first_row; !out.empty(); ++row, out = out.subspan(row_bytes())) {
      const std::byte* pool = pool_.data() + (row < matrix_.faint_rows ? kPoolPieces * piece_bytes_ : 0);
      uint64_t state = (matrix_.seed << 32U) + row;
      for (size_t offset = 0; offset < row_bytes(); offset += piece_bytes_) {
        state = (state ^ (state >> 29U)) * 0xbf58476d1ce4e5b9 + 1;
        std::memcpy(&out[offset], pool + (state >> 40U) % kPoolPieces * piece_bytes_, piece_bytes_);
      }
    }
    co_return;
  }

  RandomMatrix matrix_;
  size_t piece_bytes_;
  std::vector<std::byte> pool_;
};

}  // namespace

StoredTensor random_matrix(const RandomMatrix& matrix) {
  const Format& format = format_of(matrix.type);
  if (matrix.columns % piece_values(format) != 0) {
    fail(ErrorKind::invalid_input, "rows of {} random values do not fit {}", matrix.columns, format.name);
  }
  return {matrix.type, {matrix.rows, matrix.columns}, std::make_shared<PooledRows>(matrix, format)};
}

StoredTensor random_floats(const std::vector<uint64_t>& shape, float mean, uint64_t seed) {
  std::vector<float> values(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
  for (uint32_t i = 0; i < values.size(); ++i) values[i] = mean * (0.5F + sampling_draw(seed, i));
  return store_floats(values, shape);
}

}  // namespace weft
