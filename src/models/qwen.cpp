// Qwen2 and 2.5 are Llamas with biases on queries, keys and values. Qwen3 normalizes each head's query and key instead.
#include "models/llama_like.h"

namespace weft {
namespace {

Task<Config> configure_qwen2(Header& header) { return configure_like_llama(header, op::Rope::Pairs::halves); }

Task<Config> configure_qwen3(Header& header) {
  Config config = co_await configure_qwen2(header);
  config.head_norms = true;
  co_return config;
}

void import_qwen(Checkpoint& checkpoint, const AttentionWeights& attention, std::optional<uint32_t> head_size) {
  const Settings& config = checkpoint.config();
  config.require_one_of("hidden_act", {"silu", "swish"});
  config.require_off({"use_sliding_window"});
  import_sizes(checkpoint, {.context_length = 32768, .head_size = head_size});
  config.choices("layer_types", checkpoint.count(keys::kLayers), {"full_attention"});
  import_rope(checkpoint);
  checkpoint.take_embedding_and_head("embed_tokens", /*tied_by_default=*/false);
  take_llama_stack(checkpoint, attention);
}

void import_qwen2(Checkpoint& checkpoint) { import_qwen(checkpoint, {.qkv_bias = true}, std::nullopt); }

void import_qwen3(Checkpoint& checkpoint) {
  const bool bias = checkpoint.config().flag("attention_bias", false);
  import_qwen(checkpoint, {.qkv_bias = bias, .output_bias = bias, .head_norms = Layout::same}, 128);
}

}  // namespace

const Family kQwen2{"qwen2", "qwen2", "model", import_qwen2, configure_qwen2, llama_forward};
const Family kQwen3{"qwen3", "qwen3", "model", import_qwen3, configure_qwen3, llama_forward};

}  // namespace weft
