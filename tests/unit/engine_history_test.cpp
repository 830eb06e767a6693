// Sliding windows and recurrent layers forget. Going back must still give what a fresh run gives.
#include "engine/engine.h"
#include "webgpu_fixtures.h"

namespace weft {
namespace {

using cpu::kTokens;
using cpu::TestModel;

TestModel forgetful(bool recurrent) {
  constexpr uint32_t kWidth = 32;
  const Scope model;
  Tensor x = model.embed("table", kTokens, kWidth);
  const auto project = [&](const char* name, uint32_t width) { return model.linear(name, x, width); };
  const auto queries = [&](const char* name) { return rope(project(name, kWidth), kWidth, {1, 0.1F}); };
  if (recurrent) {
    const Tensor qkv = silu(model.convolution("filter", project("qkv", 4 * kWidth), 4));
    x = x + model.linear("out", model.delta_rule(qkv, project("a", 2), project("b", 2), kWidth), kWidth);
  }
  const Tensor mixed = attention(queries("q"), queries("k"), project("v", kWidth), {kWidth, 200});
  x = x + model.linear("o", mixed, kWidth);
  x = x + model.linear("o", shared_attention(queries("later"), mixed), kWidth);
  model.linear("table", select_outputs(x), kTokens);
  return {model, TensorType::f32, [](const std::string& name, size_t, float value) {
            return name == "ssm_a" ? -0.02F : name == "table.weight" ? 5 * value : value;
          }};
}

std::vector<Row> rows_from(SequenceId sequence, const std::vector<Token>& tokens, uint32_t position) {
  std::vector<Row> rows;
  for (; position < tokens.size(); ++position)
    rows.push_back({tokens[position], sequence, position, position + 1 == tokens.size()});
  return rows;
}

// Two sequences grow and go back at random, in shared steps. Returns how many positions had to be run again.
uint32_t expect_faithful_rewinds(const TestModel& model, Backend& backend, double tolerance) {
  const auto fresh = model.load(KernelTier::portable);
  std::mt19937 random(1);
  std::array<std::vector<Token>, 2> texts;
  uint32_t replayed = 0;
  // How far to go back, and then on. The ring holds 768.
  const std::vector<std::pair<uint32_t, uint32_t>> moves = {{0, 3},   {0, 1},   {1, 1},   {0, 890}, {0, 1},
                                                            {0, 1},   {5, 1},   {20, 3},  {0, 1},   {60, 1},
                                                            {0, 100}, {101, 1}, {700, 1}, {0, 1},   {9999, 1}};
  for (const auto [back, on] : moves) {
    std::vector<Row> rows;
    std::vector<float> expected;
    for (SequenceId sequence = 0; std::vector<Token>& text : texts) {
      text.resize(text.size() - std::min<size_t>(text.size(), back));
      const auto kept = static_cast<uint32_t>(text.size());
      while (text.size() < kept + on) text.push_back(random() % kTokens);
      const uint32_t start = backend.rewind(sequence, kept);
      EXPECT_LE(start, kept);
      if (back <= 16) EXPECT_LE(kept - start, 16);
      replayed += kept - start;
      std::ranges::copy(rows_from(sequence++, text, start), std::back_inserter(rows));
      std::ranges::copy(fresh->logits(rows_from(0, text, 0)).get(), std::back_inserter(expected));
    }
    EXPECT_LT(cpu::relative_error(backend.logits(rows).get(), expected), tolerance) << back << " back, " << on << " on";
  }
  return replayed;
}

TEST(History, RewindsGiveWhatFreshRunsDoOnTheCpu) {
  for (const bool recurrent : {false, true}) {
    const TestModel model = forgetful(recurrent);
    EXPECT_GT(expect_faithful_rewinds(model, *model.load(KernelTier::portable, 2), 1e-5), 0);
  }
}

TEST(History, RewindsGiveWhatFreshRunsDoOnTheGpu) {
  const TestModel model = forgetful(true);
  expect_faithful_rewinds(model, *gpu::load(model, gpu::gpu_of(KernelTier::portable)), 3e-3);
}

TEST(History, ARingGivesWhatTheWholePastDoesAndStopsGrowing) {
  const TestModel model = forgetful(false);
  const auto backend = model.load(KernelTier::portable);
  Graph unshared = model.graph;  // as the reference knows it: up to the first attention
  while (!std::holds_alternative<op::Attention>(unshared.nodes.back().op) ||
         std::get<op::Attention>(unshared.nodes.back().op).shared)
    unshared.nodes.pop_back();
  TestModel cut = model;
  cut.graph = unshared;
  const std::vector<Row> rows = cpu::rows_of(0, 0, 1000);
  EXPECT_LT(cpu::relative_error(cut.load(KernelTier::portable)->logits(rows).get(), cut.expected(rows)), 1e-5);

  backend->logits(rows).get();
  const uint64_t bytes = backend->memory_bytes();
  backend->logits(cpu::rows_of(0, 1000, 1000)).get();
  EXPECT_EQ(backend->memory_bytes(), bytes);
}

TEST(History, RequestsReuseWhatARecurrentModelStillKnows) {
  const TestModel model = forgetful(true);
  const Engine engine(model.load(KernelTier::portable), {.vocabulary = kTokens, .context = 999}, std::nullopt);
  const auto reply = [&](const std::vector<Token>& prompt, bool reuse) {
    Generation generation =
        engine.generate({.prompt = prompt, .sampling = {.temperature = 9}, .max_tokens = 70, .reuse_prefix = reuse});
    std::vector<Token> tokens;
    for (Piece piece; !piece.finish;)
      std::ranges::copy((piece = generation.next().get()).tokens, std::back_inserter(tokens));
    return std::pair(tokens, generation.usage().cached_tokens);
  };
  std::vector<Token> prompt(200, 3);
  const std::vector<Token> first = reply(prompt, false).first;
  EXPECT_EQ(reply(prompt, true), std::pair(first, 192U));  // from the bookmark

  for (const uint32_t cached : {0, 100}) {  // the first to part there leaves a copy for the next
    ++prompt[100];
    EXPECT_EQ(reply(prompt, true).second, cached);
  }
  ++prompt[100];
  const std::vector<Token> resumed = reply(prompt, true).first;
  EXPECT_EQ(resumed, reply(prompt, false).first);
}

}  // namespace
}  // namespace weft
