// Llama 1 to 3.x, SmolLM2 and Mistral.
#include "models/llama_like.h"

namespace weft {
namespace {

Task<Config> configure(Header& header) {
  Config config = co_await configure_like_llama(header, op::Rope::Pairs::adjacent);
  config.window = header.count(keys::kWindow, 0);
  co_return config;
}

void import_llama(Checkpoint& checkpoint) {
  const Settings& config = checkpoint.config();
  config.require_one_of("hidden_act", {"silu", "swish"});
  config.require_off({"layer_types"});
  import_sizes(checkpoint, {.context_length = 2048});
  import_rope(checkpoint);

  const bool bias = config.flag("attention_bias", false);
  checkpoint.take_embedding_and_head("embed_tokens", /*tied_by_default=*/false);
  take_llama_stack(checkpoint, {bias, bias, Layout::rotary}, config.flag("mlp_bias", false));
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

const Family kLlama{"llama", "llama", "model", import_llama, configure, llama_forward};
const Family kMistral{"llama", "mistral", "model", import_mistral, configure, llama_forward};

}  // namespace weft
