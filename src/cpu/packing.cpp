#include "cpu/packing.h"

#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "cpu/int8_product.h"

namespace weft::cpu {
namespace {

constexpr size_t kScaleBytes = 2;
constexpr size_t kQuadBytes = 4;

// Where the parts of one row's blocks lie in a packed matrix.
class PackedRow {
 public:
  PackedRow(const Matrix& matrix, size_t row)
      : block_bytes_(matrix.format->block_bytes),
        outputs_(panel_outputs()),
        lane_(row % outputs_),
        panel_offset_((row - lane_) * matrix.row_bytes()) {}

  // Calls `copy(offset in the block, offset in the packed matrix, bytes)` for each part.
  template <class Copy>
  void for_each_part(size_t block, const Copy& copy) const {
    size_t offset = panel_offset_ + block * outputs_ * block_bytes_;
    for (size_t quad = kScaleBytes; quad < block_bytes_; quad += kQuadBytes, offset += outputs_ * kQuadBytes) {
      copy(quad, offset + lane_ * kQuadBytes, kQuadBytes);
    }
    copy(0, offset + lane_ * kScaleBytes, kScaleBytes);
  }

 private:
  size_t block_bytes_;
  size_t outputs_;
  size_t lane_;
  size_t panel_offset_;
};

}  // namespace

bool can_pack(TensorType type) { return type == TensorType::q4_0 || type == TensorType::q8_0; }

uint64_t packed_bytes(const Format& format, uint64_t outputs, uint64_t inputs) {
  return round_up(outputs, panel_outputs()) * format.bytes(inputs);
}

void pack(const Matrix& matrix, std::byte* packed, ThreadPool& pool) {
  const size_t outputs = panel_outputs();
  const size_t blocks = matrix.inputs / matrix.format->block_values;
  const size_t panel_bytes = outputs * matrix.row_bytes();
  if (matrix.outputs % outputs != 0) std::memset(packed + matrix.outputs / outputs * panel_bytes, 0, panel_bytes);
  pool.run(matrix.outputs, 4 * outputs, [&](Range range) {
    const std::byte* from = matrix.data + range.begin * matrix.row_bytes();
    for (size_t row = range.begin; row < range.end; ++row) {
      const PackedRow layout(matrix, row);
      for (size_t block = 0; block < blocks; ++block, from += matrix.format->block_bytes) {
        layout.for_each_part(block, [&](size_t in_block, size_t in_matrix, size_t bytes) {
          std::memcpy(packed + in_matrix, from + in_block, bytes);
        });
      }
    }
  });
}

void decode_row(const Matrix& matrix, size_t row, float* values) {
  const Format& format = *matrix.format;
  if (!matrix.packed) {
    return format.decode({matrix.data + row * matrix.row_bytes(), matrix.row_bytes()}, {values, matrix.inputs});
  }
  const PackedRow layout(matrix, row);
  std::array<std::byte, kScaleBytes + 32> stored{};
  for (size_t block = 0; block < matrix.inputs / format.block_values; ++block) {
    layout.for_each_part(block, [&](size_t in_block, size_t in_matrix, size_t bytes) {
      std::memcpy(&stored[in_block], matrix.data + in_matrix, bytes);
    });
    format.decode({stored.data(), format.block_bytes}, {values + block * format.block_values, format.block_values});
  }
}

}  // namespace weft::cpu
