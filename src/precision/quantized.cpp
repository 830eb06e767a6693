#include "precision/quantized.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/error.h"
#include "cpu/operands.h"
#include "cpu/row_ops.h"

namespace weft::precision {
namespace {

// Returns the scale. Both loops vectorise on the baseline instruction set, which has no rounding instruction.
float round_to_int8(std::span<const float> values, int8_t* codes) {
  constexpr float kLargestCode = 127;
  constexpr float kRounder = 0x1.8p23F;  // floats this large are whole numbers
  int32_t peak_bits = 0;
  for (const float value : values) peak_bits = std::max(peak_bits, std::bit_cast<int32_t>(value) & 0x7fffffff);
  const float scale = std::bit_cast<float>(peak_bits) / kLargestCode;
  const float divisor = scale > 0 ? scale : 1;
  for (size_t i = 0; i < values.size(); ++i) {
    // A subnormal scale is coarse enough for a quotient to pass 127.
    const float code = std::min(kLargestCode, std::max(-kLargestCode, values[i] / divisor));
    codes[i] = static_cast<int8_t>(std::bit_cast<int32_t>(code + kRounder));
  }
  return scale;
}

// How many values share one of `scales`.
size_t scaled_values(const Quantized& operand) { return operand.coding.grouped ? kGroupValues : operand.width(); }

}  // namespace

const Mode& mode_named(std::string_view name) {
  std::string names;
  for (const Mode& mode : kModes) {
    if (mode.name == lower_case(trim(name))) return mode;
    names.append(names.empty() ? "" : ", ").append(mode.name);
  }
  fail(ErrorKind::invalid_input, "there is no mode '{}'; choose from {}", name, names);
}

uint64_t Quantized::stored_bytes() const {
  if (coding.type) {
    const Format& format = format_of(*coding.type);
    return rows * format.bytes(round_up(columns, format.block_values));
  }
  if (coding.grouped) return rows * divide_up(columns, kGroupValues) * (kGroupValues + sizeof(float));
  return rows * (columns + sizeof(float));
}

void Quantized::decode(size_t row, float* values) const {
  if (coding.type) return format_of(*coding.type).decode({&bytes[row * row_bytes()], row_bytes()}, {values, width()});
  const int8_t* from = codes(row);
  for (size_t first = 0; first < width(); first += kGroupValues) {
    const float scale = scales[(row * width() + first) / scaled_values(*this)];
    for (size_t i = first; i < first + kGroupValues; ++i) values[i] = scale * static_cast<float>(from[i]);
  }
}

bool Quantized::finite() const {
  std::vector<float> values(width());
  for (size_t row = 0; row < rows; ++row) {
    decode(row, values.data());
    if (!cpu::all_finite(values)) return false;
  }
  return true;
}

void quantize(const Matrix& matrix, const Coding& coding, cpu::ThreadPool& pool, Quantized& into) {
  into.coding = coding;
  into.rows = matrix.rows;
  into.columns = matrix.columns;
  const size_t width = into.width();
  const size_t row_bytes = coding.type ? format_of(*coding.type).bytes(width) : width;
  const size_t run = scaled_values(into);
  into.bytes.resize(matrix.rows * row_bytes);
  into.scales.resize(coding.type ? 0 : matrix.rows * width / run);
  std::vector<float> padded(width == matrix.columns ? 0 : pool.threads() * width);

  pool.run(matrix.rows, cpu::kLeastShareValues / width, [&](cpu::Range range) {
    for (size_t row = range.begin; row < range.end; ++row) {
      std::span<const float> values = matrix.row(row);
      if (!padded.empty()) {
        std::ranges::copy(values, &padded[range.thread * width]);
        values = {&padded[range.thread * width], width};
      }
      std::byte* to = &into.bytes[row * row_bytes];
      if (coding.type) {
        format_of(*coding.type).encode(values, {to, row_bytes});
        continue;
      }
      for (size_t i = 0; i < width; i += run) {
        into.scales[(row * width + i) / run] = round_to_int8(values.subspan(i, run), reinterpret_cast<int8_t*>(to + i));
      }
    }
  });
}

}  // namespace weft::precision
