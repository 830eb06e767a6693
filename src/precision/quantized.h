#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "cpu/thread_pool.h"
#include "formats/format.h"
#include "precision/operands.h"

namespace weft::precision {

// Rows are padded with zeros to a multiple of this many values.
inline constexpr size_t kWidthStep = 64;
inline constexpr size_t kGroupValues = 32;

// How an operand's rows are stored: in one of the engine's formats, or as int8 with f32 scales beside the codes.
struct Coding {
  const char* name;
  std::optional<TensorType> type;
  bool grouped = false;  // int8 with a scale for every 32 values, not one a row
};

inline constexpr Coding kInt8Rows{"int8"};
inline constexpr Coding kInt8Groups{"int8", std::nullopt, true};

struct Mode {
  std::string_view name;
  Coding x;
  Coding w;
};

inline constexpr std::array<Mode, 6> kModes = {{
    {"fp32", {"f32", TensorType::f32}, {"f32", TensorType::f32}},
    {"bf16", {"bf16", TensorType::bf16}, {"bf16", TensorType::bf16}},
    {"int8", kInt8Rows, kInt8Rows},
    {"f16", {"f16", TensorType::f16}, {"f16", TensorType::f16}},
    {"int8_g32", kInt8Groups, {"Q8_0", TensorType::q8_0}},
    {"q4_0", kInt8Groups, {"Q4_0", TensorType::q4_0}},
}};

// In any letter case. Throws if there is none.
const Mode& mode_named(std::string_view name);

// x, or the transpose of w.
struct Quantized {
  Coding coding;
  size_t rows;
  size_t columns;
  std::vector<std::byte> bytes;
  std::vector<float> scales;

  size_t width() const { return (columns + kWidthStep - 1) / kWidthStep * kWidthStep; }
  size_t row_bytes() const { return bytes.size() / rows; }
  const int8_t* codes(size_t row) const { return reinterpret_cast<const int8_t*>(bytes.data()) + row * width(); }
  // Codes and scales, with no more padding than fills a last group.
  uint64_t stored_bytes() const;
  // Writes width() values.
  void decode(size_t row, float* values) const;
  // False if a value or a scale was too large for the coding.
  bool finite() const;
};

// Fills `into`, whose memory is used again if it has any. int8's scale is the largest magnitude over 127, and its
// codes are the values over the scale, rounded half to even.
void quantize(const Matrix& matrix, const Coding& coding, cpu::ThreadPool& pool, Quantized& into);

}  // namespace weft::precision
