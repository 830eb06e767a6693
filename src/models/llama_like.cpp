#include "models/llama_like.h"

#include <algorithm>

namespace weft {

void import_sizes(Checkpoint& checkpoint, const SizeDefaults& defaults) {
  checkpoint.copy(keys::kVocabulary, "vocab_size", defaults.vocabulary);
  checkpoint.copy(keys::kContextLength, "max_position_embeddings", defaults.context_length);
  checkpoint.copy(keys::kLayers, "num_hidden_layers");
  checkpoint.copy(keys::kMlpWidth, "intermediate_size", defaults.mlp_width);
  checkpoint.copy(keys::kRmsNormEpsilon, "rms_norm_eps", defaults.norm_epsilon);
  const uint32_t width = checkpoint.copy(keys::kWidth, "hidden_size");
  const uint32_t heads = checkpoint.copy(keys::kHeads, "num_attention_heads", defaults.heads);
  checkpoint.copy(keys::kKvHeads, "num_key_value_heads", defaults.kv_heads.value_or(heads));
  checkpoint.set(keys::kValueSize.name,
                 checkpoint.copy(keys::kKeySize, "head_dim", defaults.head_size.value_or(width / heads)));
}

void take_attention(Checkpoint& checkpoint, uint32_t layer, const AttentionWeights& weights) {
  checkpoint.take_layer(layer, {{"attn_q", "self_attn.q_proj", weights.qkv_bias, weights.rotated},
                                {"attn_k", "self_attn.k_proj", weights.qkv_bias, weights.rotated},
                                {"attn_v", "self_attn.v_proj", weights.qkv_bias},
                                {"attn_output", "self_attn.o_proj", weights.output_bias}});
  if (!weights.head_norms) return;
  checkpoint.take_layer(layer, {{"attn_q_norm", "self_attn.q_norm", false, *weights.head_norms},
                                {"attn_k_norm", "self_attn.k_norm", false, *weights.head_norms}});
}

void take_gated_mlp(Checkpoint& checkpoint, uint32_t layer, bool bias) {
  checkpoint.take_layer(
      layer,
      {{"ffn_gate", "mlp.gate_proj", bias}, {"ffn_up", "mlp.up_proj", bias}, {"ffn_down", "mlp.down_proj", bias}});
}

void take_llama_stack(Checkpoint& checkpoint, const AttentionWeights& attention, bool mlp_bias) {
  for (uint32_t layer = 0; layer < checkpoint.count(keys::kLayers); ++layer) {
    checkpoint.take_layer(layer, {{"attn_norm", "input_layernorm"}, {"ffn_norm", "post_attention_layernorm"}});
    take_attention(checkpoint, layer, attention);
    take_gated_mlp(checkpoint, layer, mlp_bias);
  }
  checkpoint.take({"output_norm", "norm"});
}

std::vector<uint32_t> all_but_every(uint32_t period, uint32_t layers) {
  std::vector<uint32_t> marks(layers, 1);
  for (uint32_t layer = period - 1; layer < layers; layer += period) marks[layer] = 0;
  return marks;
}

uint32_t period_of(const std::vector<uint32_t>& marks) {
  const auto period = static_cast<uint32_t>(std::ranges::find(marks, 0U) - marks.begin()) + 1;
  return marks == all_but_every(period, static_cast<uint32_t>(marks.size())) ? period : 0;
}

std::vector<LayerKind> layer_kinds(const std::vector<uint32_t>& marks, LayerKind marked) {
  std::vector<LayerKind> kinds(marks.size());
  std::ranges::transform(marks, kinds.begin(), [&](uint32_t mark) { return mark != 0 ? marked : LayerKind::global; });
  return kinds;
}

Task<Config> configure_like_llama(Header& header, op::Rope::Pairs pairs, PartialRope partial, Config given) {
  Config config = header.sizes(given);
  config.norm_epsilon = header.real(keys::kRmsNormEpsilon);
  co_await read_rope(header, config, pairs, partial);
  config.qkv_bias = header.tensor("blk.0.attn_q.bias") != nullptr;
  config.attention_output_bias = header.tensor("blk.0.attn_output.bias") != nullptr;
  config.mlp_bias = header.tensor("blk.0.ffn_up.bias") != nullptr;
  co_return config;
}

Tensor llama_forward(const Scope& model, const Config& config) {
  Tensor x = token_embedding(model, config);
  for (uint32_t i = 0; i < config.layers; ++i) x = llama_block(model.layer(i), config.of_layer(i), x);
  return normed_logits(model, config, x);
}

}  // namespace weft
