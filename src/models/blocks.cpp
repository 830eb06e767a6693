#include "models/blocks.h"

namespace weft {

Tensor token_embedding(const Scope& model, const Config& config) {
  return model.embed("token_embd", config.vocabulary, config.width);
}

Tensor rotary_attention(const Scope& layer, const Config& config, Tensor x) {
  const Bias bias{config.qkv_bias};
  Tensor queries = layer.linear("attn_q", x, config.heads * config.head_size, bias);
  Tensor keys = layer.linear("attn_k", x, config.kv_heads * config.head_size, bias);
  const Tensor values = layer.linear("attn_v", x, config.kv_heads * config.head_size, bias);
  queries = rope(queries, config.head_size, config.rope_frequencies);
  keys = rope(keys, config.head_size, config.rope_frequencies);
  const Tensor mixed = attention(queries, keys, values, {.head_size = config.head_size, .window = config.window});
  return layer.linear("attn_output", mixed, config.width, Bias{config.attention_output_bias});
}

Tensor gated_mlp(const Scope& layer, const Config& config, Tensor x) {
  const Bias bias{config.mlp_bias};
  const Tensor gate = layer.linear("ffn_gate", x, config.mlp_width, bias);
  const Tensor up = layer.linear("ffn_up", x, config.mlp_width, bias);
  return layer.linear("ffn_down", silu(gate) * up, config.width, bias);
}

Tensor llama_block(const Scope& layer, const Config& config, Tensor x) {
  x = x + rotary_attention(layer, config, layer.rms_norm("attn_norm", x, config.norm_epsilon));
  return x + gated_mlp(layer, config, layer.rms_norm("ffn_norm", x, config.norm_epsilon));
}

Tensor output_head(const Scope& model, const Config& config, Tensor x) {
  return model.linear(config.tied_head ? "token_embd" : "output", x, config.vocabulary);
}

}  // namespace weft
