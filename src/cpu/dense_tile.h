#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::cpu {

// A span of some rows of a dense product's input, arranged [group][row][word], and of adjacent panels of its weights.
struct DenseTile {
  const int32_t* words;
  const uint8_t* weights;
  size_t panel_bytes;
  size_t panels;
  size_t groups;
};

// Fills `sums`, [panel][row][output], for a fixed number of rows and up to some number of panels.
struct DenseKernel {
  size_t rows;
  size_t panels;
  void (*sum)(const DenseTile& tile, void* sums);
};

}  // namespace weft::cpu
