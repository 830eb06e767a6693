// SmolLM3: a Llama in which every fourth layer has no RoPE.
#include <algorithm>

#include "models/llama_like.h"

namespace weft {
namespace {

constexpr uint32_t kUsualRopePeriod = 4;
// Weft's own key, written only for another pattern: llama.cpp always assumes the usual one.
constexpr keys::Count kRotatedLayers{"rope.layers", 1};

Task<Config> configure_smollm3(Header& header) {
  Config config = co_await configure_like_llama(header, op::Rope::Pairs::adjacent);
  std::vector<uint32_t> rotated = header.per_layer(kRotatedLayers);
  if (rotated.empty()) rotated = all_but_every(kUsualRopePeriod, config.layers);
  for (const uint32_t mark : rotated) config.kinds.push_back(mark != 0 ? LayerKind::global : LayerKind::unrotated);
  co_return config;
}

void import_smollm3(Checkpoint& checkpoint) {
  const Settings& config = checkpoint.config();
  config.require_one_of("hidden_act", {"silu", "swish"});
  config.require_off({"use_sliding_window"});
  import_sizes(checkpoint, {.context_length = 32768, .kv_heads = 4});
  import_rope(checkpoint, {.base = 2e6});

  const uint32_t layers = checkpoint.count(keys::kLayers);
  config.choices("layer_types", layers, {"full_attention"});
  const auto period = static_cast<uint32_t>(config.integer("no_rope_layer_interval", 1, 1 << 20, kUsualRopePeriod));
  std::vector<uint32_t> rotated = all_but_every(period, layers);
  std::ranges::transform(config.numbers("no_rope_layers", layers), rotated.begin(),
                         [](float mark) { return mark != 0; });
  if (rotated != all_but_every(kUsualRopePeriod, layers)) checkpoint.set(kRotatedLayers.name, rotated);

  const bool bias = config.flag("attention_bias", false);
  checkpoint.take_embedding_and_head("embed_tokens", /*tied_by_default=*/true);
  take_llama_stack(checkpoint, {bias, bias, Layout::rotary}, config.flag("mlp_bias", false));
}

}  // namespace

const Family kSmolLm3{"smollm3", "smollm3", "model", import_smollm3, configure_smollm3, llama_forward};

}  // namespace weft
