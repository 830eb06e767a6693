// Nanbeige4.2: a Llama stack run several times with the same weights. Each pass has its own cache.
#include "models/blocks.h"
#include "models/family.h"

namespace weft {
namespace {

constexpr std::string_view kSkipNorm = "skip_loop_final_norm";

Tensor forward(const Scope& model, const Config& config) {
  Tensor x = token_embedding(model, config);
  for (uint32_t pass = 0; pass < config.passes; ++pass) {
    if (pass > 0 && config.norm_between_passes) x = model.rms_norm("output_norm", x, config.norm_epsilon);
    for (uint32_t i = 0; i < config.layers; ++i) x = llama_block(model.layer(i), config, x);
  }
  return normed_logits(model, config, x);
}

Task<Config> configure(Header& header) {
  Config config = co_await kLlama.configure(header);
  config.passes = header.count(keys::kPasses, 1);
  config.norm_between_passes = !header.flag(kSkipNorm, false);
  co_return config;
}

void import_nanbeige(Checkpoint& checkpoint) {
  const Settings& config = checkpoint.config();
  config.require_off({"enable_double_loop_split", "loop_share_kv", "enable_hyper_connection", "enable_mhc",
                      "enable_depth_attention", "qk_layernorm", "mlp_bias"});
  config.require_off({"ngram_vocab_size_ratio", "emb_neighbor_num", "emb_split_num"});  // n-gram embeddings
  kLlama.import(checkpoint);

  checkpoint.copy(keys::kPasses, "num_loops", 1);
  if (const size_t earlier_passes = config.list_size("loop_loss_weights"); earlier_passes > 0) {
    checkpoint.set(keys::kPasses.name, static_cast<uint32_t>(earlier_passes + 1));
  }
  checkpoint.set(kSkipNorm, config.flag(kSkipNorm, false));
}

}  // namespace

const Family kNanbeige{"nanbeige", "nanbeige", "model", import_nanbeige, configure, forward};

}  // namespace weft
