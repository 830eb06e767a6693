// Llama 1 to 3.x, SmolLM2 and Mistral.
#include "models/blocks.h"
#include "models/family.h"
#include "models/rope.h"

namespace weft {
namespace {

Tensor forward(const Scope& model, const Config& config) {
  Tensor x = token_embedding(model, config);
  for (uint32_t i = 0; i < config.layers; ++i) x = llama_block(model.layer(i), config, x);
  return output_head(model, config, model.rms_norm("output_norm", select_outputs(x), config.norm_epsilon));
}

Task<Config> configure(Header& header) {
  Config config = header.sizes();
  config.norm_epsilon = header.real(keys::kRmsNormEpsilon);
  config.rope_frequencies = co_await read_rope_frequencies(header, config.head_size);
  config.window = header.count(keys::kWindow, 0);
  config.qkv_bias = header.tensor("blk.0.attn_q.bias") != nullptr;
  config.attention_output_bias = header.tensor("blk.0.attn_output.bias") != nullptr;
  config.mlp_bias = header.tensor("blk.0.ffn_up.bias") != nullptr;
  co_return config;
}

void import_llama(Checkpoint& checkpoint) {
  const Settings& config = checkpoint.config();
  config.require_one_of("hidden_act", {"silu", "swish"});
  config.require_off({"layer_types"});

  checkpoint.copy(keys::kVocabulary, "vocab_size");
  checkpoint.copy(keys::kContextLength, "max_position_embeddings", 2048);
  checkpoint.copy(keys::kLayers, "num_hidden_layers");
  checkpoint.copy(keys::kMlpWidth, "intermediate_size");
  checkpoint.copy(keys::kRmsNormEpsilon, "rms_norm_eps", 1e-6);
  const uint32_t width = checkpoint.copy(keys::kWidth, "hidden_size");
  const uint32_t heads = checkpoint.copy(keys::kHeads, "num_attention_heads");
  checkpoint.copy(keys::kKvHeads, "num_key_value_heads", heads);
  const uint32_t head_size = checkpoint.copy(keys::kKeySize, "head_dim", width / heads);
  checkpoint.set(keys::kValueSize.name, head_size);
  import_rope(checkpoint, head_size);

  const bool attention_bias = config.flag("attention_bias", false);
  const bool mlp_bias = config.flag("mlp_bias", false);
  checkpoint.take_embedding_and_head("embed_tokens", /*tied_by_default=*/false);
  checkpoint.take_layers("layers", {{"attn_norm", "input_layernorm"},
                                    {"attn_q", "self_attn.q_proj", attention_bias, Layout::rotary},
                                    {"attn_k", "self_attn.k_proj", attention_bias, Layout::rotary},
                                    {"attn_v", "self_attn.v_proj", attention_bias},
                                    {"attn_output", "self_attn.o_proj", attention_bias},
                                    {"ffn_norm", "post_attention_layernorm"},
                                    {"ffn_gate", "mlp.gate_proj", mlp_bias},
                                    {"ffn_up", "mlp.up_proj", mlp_bias},
                                    {"ffn_down", "mlp.down_proj", mlp_bias}});
  checkpoint.take({"output_norm", "norm"});
}

void import_mistral(Checkpoint& checkpoint) {
  import_llama(checkpoint);
  // Null turns the window off, but leaving the key out does not.
  const Settings& config = checkpoint.config();
  if (config.has("sliding_window") || !config.mentions("sliding_window")) {
    checkpoint.copy(keys::kWindow, "sliding_window", 4096);
  }
}

}  // namespace

const Family kLlama{"llama", "llama", "model", import_llama, configure, forward};
const Family kMistral{"llama", "mistral", "model", import_mistral, configure, forward};

}  // namespace weft
