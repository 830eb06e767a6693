#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/blocks.h"
#include "models/family.h"
#include "models/rope.h"

// What families that descend from Llama read from files in the same way.
namespace weft {

// What a family's config.json means when it is silent. Those left empty are required, or follow from other sizes.
struct SizeDefaults {
  uint32_t context_length;
  double norm_epsilon = 1e-6;
  std::optional<uint32_t> vocabulary, heads, kv_heads, head_size, mlp_width;
};

void import_sizes(Checkpoint& checkpoint, const SizeDefaults& defaults);

// How a checkpoint keeps a layer's attention.
struct AttentionWeights {
  bool qkv_bias = false;
  bool output_bias = false;
  Layout rotated = Layout::same;     // of the queries' and keys' rows
  std::optional<Layout> head_norms;  // empty if there are none
};

void take_attention(Checkpoint& checkpoint, uint32_t layer, const AttentionWeights& weights);
void take_gated_mlp(Checkpoint& checkpoint, uint32_t layer, bool bias = false);
// Each layer's two norms, attention and MLP, and the last norm.
void take_llama_stack(Checkpoint& checkpoint, const AttentionWeights& attention, bool mlp_bias = false);

// Marks all layers but every `period`th.
std::vector<uint32_t> all_but_every(uint32_t period, uint32_t layers);
// The period of such a pattern, or 0.
uint32_t period_of(const std::vector<uint32_t>& marks);
// Global layers, except for the marked ones.
std::vector<LayerKind> layer_kinds(const std::vector<uint32_t>& marks, LayerKind marked);

// The sizes, the norms' epsilon, RoPE, and the biases that the file has.
Task<Config> configure_like_llama(Header& header, op::Rope::Pairs pairs, PartialRope partial = PartialRope::refused,
                                  Config given = {});

Tensor llama_forward(const Scope& model, const Config& config);

}  // namespace weft
