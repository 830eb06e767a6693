// Phi-3, Phi-3.5 and Phi-4-mini: a Llama with stacked matrices, RoPE on part of a head, and LongRoPE.
#include <array>
#include <cmath>

#include "models/llama_like.h"

namespace weft {
namespace {

constexpr std::string_view kShortDivisors = "rope_factors_short.weight";
constexpr std::string_view kLongDivisors = "rope_factors_long.weight";
constexpr keys::Real kRopeGain{"rope.scaling.attn_factor", 1e-3, 1e3};

Tensor stacked_attention(const Scope& layer, const Config& config, Tensor x) {
  const uint32_t kv_width = config.kv_heads * config.head_size;
  const auto qkv =
      layer.stacked_linears("attn_qkv", x, std::array{config.heads * config.head_size, kv_width, kv_width});
  const Tensor queries = rope(qkv[0], config.rope);
  const Tensor keys = rope(qkv[1], config.rope);
  return layer.linear("attn_output", attention(queries, keys, qkv[2], {config.head_size, config.window}), config.width);
}

Tensor stacked_mlp(const Scope& layer, const Config& config, Tensor x) {
  const auto gate_up = layer.stacked_linears("ffn_up", x, std::array{config.mlp_width, config.mlp_width});
  return layer.linear("ffn_down", silu(gate_up[0]) * gate_up[1], config.width);
}

Tensor phi3_forward(const Scope& model, const Config& config) {
  Tensor x = token_embedding(model, config);
  for (uint32_t i = 0; i < config.layers; ++i) {
    const Scope layer = model.layer(i);
    x = x + stacked_attention(layer, config, layer.rms_norm("attn_norm", x, config.norm_epsilon));
    x = x + stacked_mlp(layer, config, layer.rms_norm("ffn_norm", x, config.norm_epsilon));
  }
  return normed_logits(model, config, x);
}

// LongRoPE has one set of frequencies for texts within the original context, and another for all of a longer one.
Task<Config> configure_phi3(Header& header) {
  Config config = co_await configure_like_llama(header, op::Rope::Pairs::halves, PartialRope::allowed);
  config.window = header.count(keys::kWindow, 0);
  config.rope.gain *= header.real(kRopeGain, 1);
  const uint32_t original = header.count(keys::kOriginalContext, config.context_length);
  if (header.tensor(kLongDivisors) != nullptr && original < config.context_length) {
    config.long_context = {std::exchange(config.context_length, original), config.rope};
    co_await divide_frequencies(config.long_context->rope, header, kLongDivisors);
  }
  co_await divide_frequencies(config.rope, header, kShortDivisors);
  config.other_tensors.emplace_back(kShortDivisors);
  config.other_tensors.emplace_back(kLongDivisors);
  co_return config;
}

void import_long_rope(Checkpoint& checkpoint, const Settings& rope, uint32_t pairs) {
  for (const auto& [tensor, key] : {std::pair{kShortDivisors, "short_factor"}, {kLongDivisors, "long_factor"}}) {
    if (!rope.has(key)) fail(ErrorKind::corrupt_file, "config.json: LongRoPE's {} is missing", key);
    checkpoint.add(std::string(tensor), store_floats(rope.numbers(key, pairs), {pairs}));
  }
  const double original = checkpoint.count(keys::kOriginalContext);
  const double factor = rope.number("factor", 0, 1e9, checkpoint.count(keys::kContextLength) / original);
  const double gain = factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1;
  checkpoint.set(kRopeGain.name,
                 static_cast<float>(rope.number("attention_factor", kRopeGain.least, kRopeGain.most, gain)));
}

void import_phi3(Checkpoint& checkpoint) {
  const Settings& config = checkpoint.config();
  config.require_one_of("hidden_act", {"silu", "swish"});
  import_sizes(checkpoint, {.context_length = 4096, .norm_epsilon = 1e-5});
  checkpoint.copy(keys::kWindow, "sliding_window", 0);
  checkpoint.copy(keys::kOriginalContext, "original_max_position_embeddings", 4096);

  const Settings rope = rope_settings(config);
  const uint32_t rotated = import_rope_base(checkpoint, rope, {.rotated_share = 1});
  if (const std::string type = rope_type(rope); type == "longrope" || type == "su" || type == "yarn") {  // all one
    import_long_rope(checkpoint, rope, rotated / 2);
  } else {
    import_rope_scaling(checkpoint, rope);
  }

  checkpoint.take_embedding_and_head("embed_tokens", /*tied_by_default=*/false);
  checkpoint.take_layers("layers", {{"attn_norm", "input_layernorm"},
                                    {"attn_qkv", "self_attn.qkv_proj"},
                                    {"attn_output", "self_attn.o_proj"},
                                    {"ffn_norm", "post_attention_layernorm"},
                                    {"ffn_up", "mlp.gate_up_proj"},
                                    {"ffn_down", "mlp.down_proj"}});
  checkpoint.take({"output_norm", "norm"});
}

}  // namespace

const Family kPhi3{"phi3", "phi3", "model", import_phi3, configure_phi3, phi3_forward};

}  // namespace weft
