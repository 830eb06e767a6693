#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/operands.h"

// The int8 and dense products' layout of weights. It only moves bytes, so every value stays as it is in the file.
//
// A panel is `panel_outputs()` consecutive rows of the matrix, the last one padded with zeros. For each group of 32
// inputs it holds the first four code bytes of every row's block, then the next four, and so on, then the blocks' f16
// scales. A vector load thus gives each 32-bit lane four codes of one output. Floats have no scales and go four bytes
// at a time too, except f16, which is widened from adjacent values and so goes two at a time.
namespace weft::cpu {

bool can_pack(uint64_t inputs);

uint64_t packed_bytes(const Format& format, uint64_t outputs, uint64_t inputs);

// Fills packed_bytes() bytes from a matrix that is laid out as in a file.
void pack(const Matrix& matrix, std::byte* packed, ThreadPool& pool);

// Decodes a row of a matrix in either layout.
void decode_row(const Matrix& matrix, size_t row, float* values);

}  // namespace weft::cpu
