#include "cpu/packing.h"

#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "cpu/grid_packing.h"
#include "cpu/int8_product.h"

namespace weft::cpu {
namespace {

constexpr size_t kGroupValues = 32;
constexpr size_t kHalfBytes = 2;
constexpr size_t kQuadBytes = 4;

// Where the parts of a group of 32 inputs lie in a packed matrix.
class Layout {
 public:
  explicit Layout(const Matrix& matrix)
      : group_bytes(static_cast<size_t>(matrix.format->bytes(kGroupValues))),
        groups(matrix.inputs / kGroupValues),
        outputs(panel_outputs()),
        scale_bytes_(matrix.format->block_values == 1 ? 0 : kHalfBytes),
        halves_(matrix.format->type == TensorType::f16) {}

  // Calls `copy(offset in the group, offset in the packed matrix, bytes)` for each part.
  template <class Copy>
  void for_each_part(size_t panel, size_t lane, size_t group, const Copy& copy) const {
    const size_t start = (panel * groups + group) * outputs * group_bytes;
    const auto copy_codes = [&, *this](size_t bytes) {
      for (size_t at = 0; at < group_bytes - scale_bytes_; at += bytes) {
        copy(scale_bytes_ + at, start + at * outputs + lane * bytes, bytes);
      }
    };
    halves_ ? copy_codes(kHalfBytes) : copy_codes(kQuadBytes);
    if (scale_bytes_ != 0) copy(0, start + (group_bytes - kHalfBytes) * outputs + lane * kHalfBytes, kHalfBytes);
  }

  const size_t group_bytes;
  const size_t groups;
  const size_t outputs;  // of a panel

 private:
  size_t scale_bytes_;
  bool halves_;
};

}  // namespace

bool can_pack(uint64_t inputs) { return inputs % kGroupValues == 0; }

uint64_t packed_bytes(const Format& format, uint64_t outputs, uint64_t inputs) {
  if (uses_grid_layout(format)) {
    return divide_up(outputs, panel_outputs()) * (inputs / format.block_values) * GridLayout(format).block_bytes;
  }
  return round_up(outputs, panel_outputs()) * format.bytes(inputs);
}

void pack(const Matrix& matrix, std::byte* packed, ThreadPool& pool) {
  if (uses_grid_layout(*matrix.format)) return pack_grid(matrix, packed, pool);
  const Layout layout(matrix);
  const size_t row_bytes = matrix.row_bytes();
  const size_t panel_bytes = layout.outputs * row_bytes;
  pool.run(divide_up(matrix.outputs, layout.outputs), 2, [&](Range range) {
    for (size_t panel = range.begin; panel < range.end; ++panel) {
      const size_t lanes = std::min(layout.outputs, matrix.outputs - panel * layout.outputs);
      if (lanes < layout.outputs) std::memset(packed + panel * panel_bytes, 0, panel_bytes);
      for (size_t group = 0; group < layout.groups; ++group) {
        const std::byte* from = matrix.data + panel * panel_bytes + group * layout.group_bytes;
        for (size_t lane = 0; lane < lanes; ++lane, from += row_bytes) {
          layout.for_each_part(panel, lane, group, [=](size_t in_group, size_t in_matrix, size_t bytes) {
            std::memcpy(packed + in_matrix, from + in_group, bytes);
          });
        }
      }
    }
  });
}

void decode_row(const Matrix& matrix, size_t row, float* values) {
  const Format& format = *matrix.format;
  if (!matrix.packed) {
    return format.decode({matrix.data + row * matrix.row_bytes(), matrix.row_bytes()}, {values, matrix.inputs});
  }
  if (uses_grid_layout(format)) return decode_grid_row(matrix, row, values);
  const Layout layout(matrix);
  alignas(float) std::array<std::byte, kGroupValues * sizeof(float)> stored{};
  for (size_t group = 0; group < layout.groups; ++group) {
    layout.for_each_part(row / layout.outputs, row % layout.outputs, group,
                         [&](size_t in_group, size_t in_matrix, size_t bytes) {
                           std::memcpy(&stored[in_group], matrix.data + in_matrix, bytes);
                         });
    format.decode({stored.data(), layout.group_bytes}, {values + group * kGroupValues, kGroupValues});
  }
}

}  // namespace weft::cpu
