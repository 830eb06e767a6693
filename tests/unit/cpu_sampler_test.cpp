#include <gmock/gmock.h>

#include "cpu/sampler.h"
#include "cpu_fixtures.h"

namespace weft::cpu {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

std::vector<double> normalized(std::vector<double> weights) {
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  return weights;
}

// The stages after the penalties, done by sorting.
std::vector<double> by_sorting(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<double> chances;
  const double peak = std::ranges::max(logits);
  for (const float logit : logits) chances.push_back(std::exp((logit - peak) / sampling.temperature));
  const auto keep = [&](const std::function<double(const std::vector<double>&)>& cutoff_of) {
    std::vector<double> sorted = chances;
    std::ranges::sort(sorted, std::greater());
    const double cutoff = cutoff_of(sorted);
    std::ranges::replace_if(chances, [&](double chance) { return chance < cutoff; }, 0);
    chances = normalized(chances);
  };
  keep([&](auto& sorted) {
    return sampling.top_k == 0 || sampling.top_k > sorted.size() ? 0 : sorted[sampling.top_k - 1];
  });
  keep([&](auto& sorted) {
    double reached = 0;
    const auto last =
        std::ranges::find_if(sorted, [&](double chance) { return (reached += chance) >= sampling.top_p; });
    return last == sorted.end() ? 0 : *last;
  });
  keep([&](auto& sorted) { return sorted[0] * sampling.min_p; });
  return chances;
}

std::vector<float> random_logits(size_t count, std::mt19937& random) {
  std::vector<float> logits(count);
  for (float& logit : logits) logit = std::round(std::normal_distribution<float>(0, 16)(random)) / 8;  // with ties
  return logits;
}

TEST(CpuSampler, KeepsTheTokensThatSortingWould) {
  on_every_target([] {
    std::mt19937 random(3);
    const auto pick = [&](std::vector<float> choices) { return choices[random() % choices.size()]; };
    for (int trial = 0; trial < 200; ++trial) {
      const std::vector<float> logits = random_logits(1 + random() % 300, random);
      const Sampling sampling{.temperature = pick({0.05F, 0.7F, 1, 3}),
                              .top_k = static_cast<uint32_t>(pick({0, 0, 2, 40, 1e6F})),
                              .top_p = pick({0, 0.31F, 0.9F, 0.99F, 1}),
                              .min_p = pick({0, 0, 0.05F, 1})};
      ASSERT_THAT(Sampler(sampling, {}).probabilities(logits),
                  Pointwise(DoubleNear(1e-5), by_sorting(logits, sampling)))
          << "trial " << trial;
    }
  });
}

TEST(CpuSampler, DrawsFromThatDistribution) {
  constexpr uint32_t kDraws = 40'000;
  std::mt19937 random(4);
  const std::vector<float> logits = random_logits(50, random);
  for (const Sampling& sampling : {Sampling{.temperature = 2},
                                   {.temperature = 1.5F, .top_k = 20, .top_p = 0.9F},
                                   {.temperature = 1, .min_p = 0.02F, .seed = 9}}) {
    Sampler sampler(sampling, {});
    std::vector<double> counts(logits.size());
    for (uint32_t position = 0; position < kDraws; ++position) ++counts[sampler.sample(logits, position)];

    const std::vector<double> chances = by_sorting(logits, sampling);
    double chi_squared = 0;
    double freedom = -1;
    for (size_t token = 0; token < logits.size(); ++token) {
      if (chances[token] == 0) {
        EXPECT_EQ(counts[token], 0);
        continue;
      }
      chi_squared += std::pow(counts[token] - chances[token] * kDraws, 2) / (chances[token] * kDraws);
      ++freedom;
    }
    EXPECT_GT(freedom, 3);
    EXPECT_LT(chi_squared, freedom + 4 * std::sqrt(2 * freedom));
  }
}

TEST(CpuSampler, AMaskLeavesTheAllowedTokensTheirOddsAndAnAllowedDrawItsToken) {
  constexpr uint32_t kDraws = 20'000;
  const std::vector<float> logits = {std::log(1.0F), std::log(12.0F), std::log(3.0F), std::log(4.0F)};
  Sampler masked({.temperature = 1, .seed = 3}, {}), unmasked = masked;
  std::array<double, 4> shares{};
  for (uint32_t position = 0; position < kDraws; ++position) {
    masked.allow_only(position, {0b1101});
    const Token token = masked.sample(logits, position), draft = unmasked.sample(logits, position);
    ASSERT_TRUE(draft == 1 ? token != 1 : token == draft);
    shares[token] += 1.0 / kDraws;
  }
  EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(0.01), {1.0 / 8, 0.0, 3.0 / 8, 4.0 / 8}));
}

TEST(CpuSampler, DrawsInOrderOfId) {
  Sampler sampler({.temperature = 1, .seed = 7}, {});
  for (uint32_t position = 0; position < 50; ++position) {
    const auto expected = static_cast<Token>(1000.0 * sampling_draw(7, position));
    EXPECT_EQ(sampler.sample(std::vector<float>(1000), position), expected);
  }
}

TEST(CpuSampler, PenalizesPromptAndGeneratedTokensDifferently) {
  const std::vector<Token> prompt = {0, 1, 1};
  Sampler sampler({.repetition_penalty = 2, .presence_penalty = 0.5F, .frequency_penalty = 0.25F, .temperature = 1},
                  prompt);
  for (uint32_t position = 0; position < 2; ++position) {
    ASSERT_EQ(sampler.sample(std::vector<float>{0, 0, 1000, 0}, position), 2);
  }
  EXPECT_THAT(sampler.probabilities(std::vector<float>{3, -1, 4, 1}),
              Pointwise(DoubleNear(1e-6), by_sorting({1.5F, -2, 2 - 0.5F - 2 * 0.25F, 1}, {.temperature = 1})));
}

TEST(CpuSampler, TakesTheLikeliestAtTheExtremes) {
  const std::vector<float> tied = {-3, -1, -2, -1};
  EXPECT_EQ(Sampler().sample(tied, 0), 1);
  EXPECT_EQ(Sampler({.temperature = 5, .top_k = 1}, {}).sample(tied, 0), 1);
  const std::vector<float> spread = {-3e38F, 1, 3e38F};
  EXPECT_EQ(Sampler({.temperature = 1e-45F}, {}).sample(spread, 0), 2);
  EXPECT_EQ(Sampler({.repetition_penalty = 1e-30F, .temperature = 1}, std::vector<Token>{2}).sample(spread, 0), 2);
}

TEST(CpuSampler, RefusesLogitsThatAreNotFinite) {
  on_every_target([] {
    for (const float poison : {NAN, INFINITY, -INFINITY}) {
      for (const size_t index : {0, 20, 36}) {
        std::vector<float> logits(37);
        logits[index] = poison;
        EXPECT_EQ(error_of([&] { Sampler().sample(logits, 0); }), ErrorKind::numeric);
      }
    }
  });
}

}  // namespace
}  // namespace weft::cpu
