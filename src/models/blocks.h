#pragma once

#include "graph/scope.h"
#include "models/config.h"

// The pieces that families are built from.
namespace weft {

Tensor token_embedding(const Scope& model, const Config& config);

// Grouped-query attention with RoPE, from its projections to its output product.
Tensor rotary_attention(const Scope& layer, const Config& config, Tensor x);

// SwiGLU.
Tensor gated_mlp(const Scope& layer, const Config& config, Tensor x);

// Attention and then an MLP, each after an RMS norm and added to the residual.
Tensor llama_block(const Scope& layer, const Config& config, Tensor x);

Tensor output_head(const Scope& model, const Config& config, Tensor x);

}  // namespace weft
