#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/backend.h"
#include "graph/sampling.h"

namespace weft::cpu {

// Draws one sequence's tokens as `Sampling` describes.
class Sampler {
 public:
  Sampler() = default;  // greedy
  Sampler(const Sampling& sampling, std::span<const Token> prompt, std::span<const Token> generated = {});

  void allow_only(uint32_t position, const TokenMask& mask);

  // Draws the token following `position` and counts it towards the penalties. Throws `numeric` unless every logit is
  // finite.
  Token sample(std::span<const float> logits, uint32_t position);

  // Empty unless the sampling asks for them.
  Logprobs logprobs(std::span<const float> logits, Token sampled);

  // Each token's chance of being drawn next.
  std::vector<double> probabilities(std::span<const float> logits);

 private:
  std::span<const float> penalize(std::span<const float> logits);
  Token pick(std::span<const float> logits, float draw);
  // Leaves in `weights_` each token's chance up to a common factor, and returns their sum.
  double weigh(std::span<const float> logits);
  float top_k_cutoff(std::span<const float> logits);
  float top_p_cutoff();

  Sampling sampling_;
  std::unordered_map<Token, uint32_t> times_generated_;  // 0 for tokens that are only in the prompt
  std::optional<uint32_t> masked_position_;
  TokenMask mask_;
  std::vector<float> penalized_;
  std::vector<float> masked_;
  std::vector<float> weights_;
  std::vector<float> candidates_;
};

}  // namespace weft::cpu
