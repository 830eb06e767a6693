#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace weft {

enum class LayerKind : uint8_t {
  global,
  local,      // attention with the window and `local_rope`
  unrotated,  // attention without RoPE
  recurrent,
};

// A model's sizes and switches, the same whichever kind of file they came from.
struct Config {
  // A longer context, which changes the answers at every position and so has to be asked for.
  struct LongContext {
    uint32_t length;
    op::Rope rope;
  };

  struct DeltaNet {
    uint32_t key_heads, value_heads, head_size;
  };

  uint32_t vocabulary = 0;
  uint32_t context_length = 0;  // positions from here on must not be run
  uint32_t width = 0;
  uint32_t mlp_width = 0;
  uint32_t layers = 0;
  uint32_t passes = 1;  // how often the stack of layers runs
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  uint32_t window = 0;        // attention's sliding window; 0 for none
  float attention_scale = 0;  // 0 for 1 / sqrt(head_size)
  float norm_epsilon = 0;
  float logit_softcap = 0;  // 0 for none
  op::Rope rope{};          // scaling included; without frequencies if there is none
  std::optional<LongContext> long_context;
  bool tied_head = false;   // the embedding table is also the output matrix
  bool head_norms = false;  // of queries and keys
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  bool norm_between_passes = false;

  std::vector<LayerKind> kinds;      // empty if the layers are alike
  std::vector<uint32_t> mlp_widths;  // likewise
  op::Rope local_rope{};             // which also gives local layers' head size
  uint32_t convolution_taps = 0;
  DeltaNet delta_net{};
  uint32_t layer_embedding_width = 0;
  uint32_t sharing_layers = 0;  // this many at the end use earlier layers' caches

  std::vector<std::string> other_tensors;  // that the file may hold besides the graph's weights

  // The same, as if all layers were like this one.
  Config of_layer(uint32_t index) const {
    Config layer = *this;
    if (!mlp_widths.empty()) layer.mlp_width = mlp_widths[index];
    if (kinds.empty()) return layer;
    if (kinds[index] != LayerKind::local) layer.window = 0;
    if (kinds[index] == LayerKind::local) layer.rope = local_rope;
    if (kinds[index] == LayerKind::unrotated) layer.rope.frequencies.clear();
    layer.head_size = layer.rope.head_size;
    return layer;
  }
};

}  // namespace weft
