#include "cpu/sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <ranges>

#include "base/error.h"
#include "cpu/row_ops.h"

namespace weft::cpu {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

// Weights are summed in runs short enough for f32.
constexpr size_t kRunWeights = 256;

std::span<const float> run_at(std::span<const float> weights, size_t first) {
  return weights.subspan(first, std::min(kRunWeights, weights.size() - first));
}

double total_of(std::span<const float> weights) {
  double total = 0;
  for (size_t first = 0; first < weights.size(); first += kRunWeights) total += sum(run_at(weights, first));
  return total;
}

// The token at which the cumulative weight reaches `target`, a positive share of the total.
Token token_reaching(std::span<const float> weights, double target) {
  size_t first = 0;
  for (; first + kRunWeights < weights.size(); first += kRunWeights) {
    const float run_weight = sum(run_at(weights, first));
    if (run_weight >= target) break;
    target -= run_weight;
  }
  size_t token = first;
  for (size_t next = first; next < first + run_at(weights, first).size() && target > 0; ++next) {
    if (weights[next] > 0) token = next;
    target -= weights[next];
  }
  return static_cast<Token>(token);
}

Token likeliest(std::span<const float> logits) {
  return static_cast<Token>(std::ranges::find(logits, maximum(logits)) - logits.begin());
}

}  // namespace

Sampler::Sampler(const Sampling& sampling, std::span<const Token> prompt, std::span<const Token> generated)
    : sampling_(sampling) {
  if (!sampling.penalized()) return;
  for (const Token token : prompt) times_generated_.emplace(token, 0);
  for (const Token token : generated) ++times_generated_[token];
}

void Sampler::allow_only(uint32_t position, const TokenMask& mask) {
  masked_position_ = position;
  mask_ = mask;
}

Token Sampler::sample(std::span<const float> logits, uint32_t position) {
  logits = penalize(logits);
  const float draw = sampling_draw(sampling_.seed, position);
  Token token = pick(logits, draw);
  if (masked_position_ == position && !allows(mask_, token)) {
    masked_.resize(logits.size());
    for (Token i = 0; i < logits.size(); ++i) masked_[i] = allows(mask_, i) ? logits[i] : -kLargest;
    token = pick(masked_, second_draw(draw));
  }
  if (sampling_.penalized()) ++times_generated_[token];
  return token;
}

Token Sampler::pick(std::span<const float> logits, float draw) {
  if (sampling_.greedy()) return likeliest(logits);
  const double total = weigh(logits);
  return token_reaching(weights_, total * draw);
}

Logprobs Sampler::logprobs(std::span<const float> logits, Token sampled) {
  if (!sampling_.top_logprobs) return {};
  weights_.assign(logits.begin(), logits.end());
  exponentiate(weights_, 1);
  const float best = maximum(logits);
  const auto log_total = static_cast<float>(std::log(total_of(weights_)));
  Logprobs result{.sampled = logits[sampled] - best - log_total, .top_count = *sampling_.top_logprobs};
  std::vector<Token> top(result.top_count);
  std::ranges::partial_sort_copy(std::views::iota(Token{0}, static_cast<Token>(logits.size())), top,
                                 [&](Token a, Token b) { return std::pair(logits[a], b) > std::pair(logits[b], a); });
  for (size_t i = 0; i < top.size(); ++i) result.top[i] = {top[i], logits[top[i]] - best - log_total};
  return result;
}

std::vector<double> Sampler::probabilities(std::span<const float> logits) {
  logits = penalize(logits);
  std::vector<double> result(logits.size());
  if (sampling_.greedy()) {
    result[likeliest(logits)] = 1;
  } else {
    const double total = weigh(logits);
    std::ranges::transform(weights_, result.begin(), [&](float weight) { return weight / total; });
  }
  return result;
}

std::span<const float> Sampler::penalize(std::span<const float> logits) {
  if (!all_finite(logits)) fail(ErrorKind::numeric, "the model produced logits that are not finite");
  if (!sampling_.penalized()) return logits;
  penalized_.assign(logits.begin(), logits.end());
  for (const auto [token, times] : times_generated_) {
    double logit = logits[token];
    logit = logit > 0 ? logit / sampling_.repetition_penalty : logit * sampling_.repetition_penalty;
    if (times > 0) logit -= sampling_.presence_penalty + double{sampling_.frequency_penalty} * times;
    penalized_[token] = static_cast<float>(std::clamp<double>(logit, -kLargest, kLargest));
  }
  for (const auto& [token, bias] : sampling_.biases) penalized_[token] += bias;
  return penalized_;
}

double Sampler::weigh(std::span<const float> logits) {
  weights_.assign(logits.begin(), logits.end());
  exponentiate(weights_, std::min(1 / sampling_.temperature, kLargest));
  if (sampling_.top_k > 0 && sampling_.top_k < logits.size()) {
    const float cutoff = top_k_cutoff(logits);
    for (size_t i = 0; i < logits.size(); ++i) weights_[i] = logits[i] < cutoff ? 0 : weights_[i];
  }
  // The likeliest token weighs 1.
  const float cutoff = std::max(sampling_.top_p < 1 ? top_p_cutoff() : 0, std::min(sampling_.min_p, 1.0F));
  for (float& weight : weights_) weight = weight < cutoff ? 0 : weight;
  return total_of(weights_);
}

float Sampler::top_k_cutoff(std::span<const float> logits) {
  candidates_.resize(sampling_.top_k);
  std::ranges::partial_sort_copy(logits, candidates_, std::greater());
  return candidates_.back();
}

// The lightest weight that is kept, found by halving the candidates around their median.
float Sampler::top_p_cutoff() {
  const double total = total_of(weights_);
  // Tokens under this weight could not make up the dropped share even all together.
  const double negligible = std::min(1.0, total * (1 - sampling_.top_p) / static_cast<double>(weights_.size()));
  candidates_.clear();
  std::ranges::copy_if(weights_, std::back_inserter(candidates_), [&](float weight) { return weight >= negligible; });

  std::span<float> open = candidates_;
  double wanted = total * sampling_.top_p;
  while (open.size() > 1) {
    const std::span<float> heavier = open.first(open.size() / 2);
    std::ranges::nth_element(open, open.begin() + std::ssize(heavier), std::greater());
    if (const double weight = total_of(heavier); weight >= wanted) {
      open = heavier;
    } else {
      wanted -= weight;
      open = open.subspan(heavier.size());
    }
  }
  return open.front();
}

}  // namespace weft::cpu
