#include <random>

#include "cpu/sampler.h"
#include "webgpu_fixtures.h"

namespace weft::gpu {
namespace {

// Token t is followed by row t of the table, so the sampler sees known logits.
TestModel table_model(uint32_t entries, uint32_t vocabulary) {
  const Scope scope;
  scope.embed("exact", entries, vocabulary);
  return {scope, TensorType::f32, [](const std::string&, size_t, float value) { return value * 3; }};
}

const std::vector<Sampling> kSamplings = {
    {},
    {.temperature = 1},
    {.temperature = 0.7F, .top_k = 40},
    {.temperature = 1.5F, .top_p = 0.6F},
    {.temperature = 2, .min_p = 0.3F},
    {.repetition_penalty = 1.3F, .presence_penalty = 0.4F, .frequency_penalty = 0.7F},
    {.repetition_penalty = 1.1F,
     .frequency_penalty = 0.2F,
     .temperature = 2,
     .top_k = 30,
     .top_p = 0.9F,
     .min_p = 0.1F},
};

TEST(GpuSampler, DrawsWhatTheCpuDrawsForEverySequenceOfAStep) {
  const Gpu gpu = gpu_of(KernelTier::portable);
  for (const uint32_t vocabulary : {77U, 262'500U}) {
    const TestModel model = table_model(1, vocabulary);
    const std::vector<float> logits = read_floats(model.tensors.at("exact.weight")).get();
    const auto backend = load(model, gpu);
    const std::vector<Token> prompt = {static_cast<Token>(std::ranges::max_element(logits) - logits.begin()), 5};
    std::vector<cpu::Sampler> samplers;
    std::vector<Row> rows;
    for (Sampling sampling : kSamplings) {
      sampling.seed = rows.size();
      samplers.emplace_back(sampling, prompt);
      backend->start_sampling(rows.size(), sampling, prompt).get();
      rows.push_back({0, static_cast<SequenceId>(rows.size()), 0, true});
    }
    std::vector<Token> expected;
    for (uint32_t position = 0; position < (vocabulary < 100 ? 60 : 3); ++position) {
      for (Row& row : rows) {
        row.position = position;
        expected.push_back(samplers[row.sequence].sample(logits, position));
      }
      backend->submit(rows).get();
    }
    EXPECT_EQ(receive(*backend), expected) << vocabulary;
  }
}

TEST(GpuSampler, MasksBiasesAndLogprobsAreTheCpus) {
  constexpr uint32_t kVocabulary = 1100;
  const TestModel model = table_model(1, kVocabulary);
  const std::vector<float> logits = read_floats(model.tensors.at("exact.weight")).get();
  const auto backend = load(model, gpu_of(KernelTier::portable));
  const std::vector<Token> prompt = {3}, generated = {7, 7};
  std::vector<cpu::Sampler> samplers;
  std::vector<Row> rows;
  for (Sampling sampling : kSamplings) {
    sampling.seed = rows.size();
    sampling.constrained = rows.size() != 2;
    sampling.top_logprobs = 20 - 3 * rows.size();
    if (rows.size() > 3) sampling.biases = {{7, 9.0F}, {kVocabulary - 1, 8.0F}};
    samplers.emplace_back(sampling, prompt, generated);
    backend->start_sampling(rows.size(), sampling, prompt, generated).get();
    rows.push_back({0, static_cast<SequenceId>(rows.size()), 0, true});
  }
  std::mt19937 random(1);
  for (uint32_t position = 0; position < 30; ++position) {
    std::vector<Token> expected;
    for (Row& row : rows) {
      row.position = position;
      if (row.sequence != 2 && (position + row.sequence) % 3 != 0) {
        TokenMask mask(kVocabulary / 32 + 1);
        std::ranges::generate(mask, [&] {
          const auto half = random();
          return half & random();
        });
        backend->allow_only(row.sequence, position, mask);
        samplers[row.sequence].allow_only(position, mask);
      }
      expected.push_back(samplers[row.sequence].sample(logits, position));
    }
    backend->submit(rows).get();
    ASSERT_EQ(receive(*backend), expected);
    for (size_t i = 0; i < rows.size(); ++i) {
      const Logprobs got = backend->received_logprobs(i), wanted = samplers[i].logprobs(logits, expected[i]);
      EXPECT_NEAR(got.sampled, wanted.sampled, 1e-4);
      ASSERT_EQ(got.top_count, wanted.top_count);
      for (size_t rank = 0; rank < got.top_count; ++rank) {
        EXPECT_EQ(got.top[rank].token, wanted.top[rank].token);
        EXPECT_NEAR(got.top[rank].logprob, wanted.top[rank].logprob, 1e-4);
      }
    }
  }
}

TEST(GpuSampler, DrawsFromTheRightDistribution) {
  constexpr uint32_t kDraws = 2000;
  const Sampling sampling{.temperature = 3, .top_k = 25, .top_p = 0.8F, .min_p = 0.05F, .seed = 9};
  const TestModel model = table_model(1, 1500);
  const auto backend = load(model, gpu_of(KernelTier::portable));
  std::vector<Row> rows;
  for (SequenceId sequence = 0; sequence < 100; ++sequence) {
    Sampling own = sampling;
    own.seed += sequence;
    backend->start_sampling(sequence, own, {}).get();
    rows.push_back({0, sequence, 0, true});
  }
  for (uint32_t position = 0; position < kDraws / rows.size(); ++position) {
    for (Row& row : rows) row.position = position;
    backend->submit(rows).get();
  }
  std::vector<double> counts(1500);
  for (const Token token : receive(*backend)) ++counts[token];

  const auto chances = cpu::Sampler(sampling, {}).probabilities(read_floats(model.tensors.at("exact.weight")).get());
  double chi_squared = 0, kept = 0;
  for (size_t token = 0; token < counts.size(); ++token) {
    if (chances[token] == 0) {
      EXPECT_EQ(counts[token], 0) << token;
    } else {
      chi_squared += std::pow(counts[token] - kDraws * chances[token], 2) / (kDraws * chances[token]);
      ++kept;
    }
  }
  EXPECT_GT(kept, 10);
  EXPECT_LT(chi_squared, kept + 4 * std::sqrt(2 * kept));
}

TEST(GpuSampler, FeedsTokensBackWithRequestsInFlight) {
  const TestModel model = table_model(kTokens, kTokens);
  const auto run = [](Backend& backend) {
    backend.start_sampling(2, {.temperature = 2, .seed = 4}, {}).get();
    for (uint32_t position = 0; position < 30; ++position) {
      backend.submit(std::array{Row{position ? kLastSampled : 7, 2, position, true}}).get();
      if (position % 10 == 9) backend.request_tokens();
    }
    return std::array{backend.receive_tokens().get(), backend.receive_tokens().get(), backend.receive_tokens().get()};
  };
  EXPECT_EQ(run(*load(model, gpu_of(KernelTier::portable))), run(*model.load(KernelTier::portable)));
}

}  // namespace
}  // namespace weft::gpu
