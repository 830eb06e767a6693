#pragma once

#include "models/llama_like.h"

// What Gemma 3 and Gemma 4 share.
namespace weft {

Tensor gemma_embedding(const Scope& model, const Config& config);

// Adds attention's output to the residual `x`, and then runs the MLP. Both are normalized on the way out.
Tensor finish_gemma_block(const Scope& layer, const Config& config, Tensor x, Tensor attended);

// Reads which layers are local, their window and their RoPE, and the logits' softcap.
void configure_gemma(Header& header, Config& config, uint32_t local_head_size);

// Imports the sizes, those same things, the embedding, and all norms but attention's own, which have that layout.
// Returns a mark for each local layer.
std::vector<uint32_t> import_gemma(Checkpoint& checkpoint, uint32_t default_window, Layout norms);

}  // namespace weft
