#pragma once

#include <cstdint>
#include <vector>

namespace weft {

// A model's sizes and switches, the same whichever kind of file they came from.
struct Config {
  uint32_t vocabulary = 0;
  uint32_t context_length = 0;  // positions from here on must not be run
  uint32_t width = 0;
  uint32_t mlp_width = 0;
  uint32_t layers = 0;
  uint32_t passes = 1;  // how often the stack of layers runs
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  uint32_t window = 0;  // attention's sliding window; 0 for none
  float norm_epsilon = 0;
  std::vector<float> rope_frequencies;  // radians a position, scaling included
  bool tied_head = false;               // the embedding table is also the output matrix
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  bool norm_between_passes = false;
};

}  // namespace weft
