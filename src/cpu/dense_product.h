#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "cpu/operands.h"

// Products with no scales inside a sum, which can therefore stay in registers from its first term to its last.
namespace weft::cpu {

enum class Element : uint8_t { f32, f16, bf16, int8 };

// `type` is one of the float types.
constexpr Element element_of(TensorType type) {
  return type == TensorType::f16 ? Element::f16 : type == TensorType::bf16 ? Element::bf16 : Element::f32;
}

// This many products of codes from -127 to 127 cannot overflow an int32. Longer rows are summed a span at a time, and
// the spans' scaled sums are added in f32.
inline constexpr size_t kInt8Span = size_t{1} << 17;

struct DenseOperand {
  Element element;
  const std::byte* data;
  size_t rows;
  const float* scales = nullptr;  // for int8, one a row
};

struct DenseProduct {
  DenseOperand input;    // row by row; f32 or the weights' element, and int8 if they are
  DenseOperand weights;  // packed; two int8 codes are packed as one bf16 would be
  size_t width;          // a multiple of 32, or for int8 of 64
  float* output;
  int32_t* integer_sums = nullptr;  // if not null, receives int8's sums before scaling: [span][input row][weight row]
};

// output = input * transpose(weights), with f32 sums, or exact int32 ones that are multiplied by the input's scale and
// then by the weights'. A row's result does not depend on the other rows or on the number of threads.
void multiply_dense(const DenseProduct& product, Workspace& workspace);

// For people: what multiplies two operands of this element on this processor, such as "bf16 dots".
std::string_view dense_instructions(Element element);

}  // namespace weft::cpu
