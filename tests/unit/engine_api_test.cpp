#include <gmock/gmock.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <random>

#include "engine/bench.h"
#include "engine/engine.h"
#include "engine/stop_strings.h"
#include "fake_backend.h"

namespace weft {
namespace {

using testing::HasSubstr;

class EngineApi : public testing::Test {
 protected:
  FakeDevice device;
  const Engine engine{std::make_unique<FakeBackend>(device),
                      {.model = "fake", .vocabulary = FakeDevice::kVocabulary, .context = 64, .on_gpu = true},
                      std::nullopt};
};

TEST_F(EngineApi, RefusesBadRequestsByCause) {
  const auto refusal = [&](const Request& request) { return error_of([&] { engine.generate(request); }); };
  EXPECT_EQ(refusal({}), "invalid_input: the prompt has no tokens");
  EXPECT_EQ(refusal({.prompt = {1, 1000}}), "invalid_input: token 1000 is outside the model's vocabulary of 1000");
  EXPECT_EQ(refusal({.prompt = std::vector<Token>(65)}),
            "context_overflow: the prompt has 65 tokens, but the context holds 64");
  EXPECT_THAT(refusal({.prompt = std::vector<Token>(64)}), HasSubstr("no room for a reply"));
  EXPECT_THAT(refusal({.prompt = {1}, .sampling = {.top_p = 1.5F}}), HasSubstr("top_p"));
  EXPECT_THAT(refusal({.prompt = {1}, .sampling = {.temperature = std::numeric_limits<float>::quiet_NaN()}}),
              HasSubstr("temperature"));
  EXPECT_THAT(refusal({.prompt = {1}, .stop_strings = {"x"}}), HasSubstr("tokenizer"));
  EXPECT_TRUE(device.steps.empty());
}

TEST_F(EngineApi, LogitsAreFedInStepsAndLeaveARunningRequestAlone) {
  Generation generation = engine.generate({.prompt = {9}, .max_tokens = 10});
  std::vector<Token> generated = generation.next().get().tokens;

  const std::vector<Token> tokens = {1, 2, 3, 4, 5, 6, 7};
  device.steps.clear();
  const std::vector<float> logits = engine.logits(tokens, 3).get();
  EXPECT_THAT(device.steps, testing::ElementsAre(testing::SizeIs(3), testing::SizeIs(3), testing::SizeIs(1)));
  for (size_t i = 0; i < tokens.size(); ++i) {
    EXPECT_EQ(logits.at((i * FakeDevice::kVocabulary) + device.model(std::span(tokens).first(i + 1))), 1);
  }
  EXPECT_EQ(device.cache.size(), 1);

  while (generated.size() < 10) std::ranges::copy(generation.next().get().tokens, std::back_inserter(generated));
  EXPECT_EQ(generated, device.continuation({9}, 10));
}

TEST_F(EngineApi, ContextIsFedAtOnceAndGivesNoLogits) {
  const std::vector<Token> tokens = {1, 2, 3, 4, 5, 6, 7};
  const std::vector<float> all = engine.logits(tokens).get();
  const std::span last_two = std::span(all).last(2 * FakeDevice::kVocabulary);
  device.steps.clear();
  EXPECT_THAT(engine.logits(tokens, 1, 5).get(), testing::ElementsAreArray(last_two));
  EXPECT_THAT(engine.logits(tokens, 0, 5).get(), testing::ElementsAreArray(last_two));
  using testing::SizeIs;
  EXPECT_THAT(device.steps, testing::ElementsAre(SizeIs(5), SizeIs(1), SizeIs(1), SizeIs(7)));
  EXPECT_THROW(engine.logits(tokens, 1, 7).get(), Error);
}

TEST_F(EngineApi, BenchRecomputesThePromptButNotTheDepth) {
  const Json report =
      bench(engine, {.prompt_tokens = 8, .generated_tokens = 4, .depth = 20, .streams = 2, .repetitions = 3}).get();
  EXPECT_EQ(std::ranges::count(device.steps, 28, &std::vector<Row>::size), 2);
  EXPECT_EQ(std::ranges::count(device.steps, 8, &std::vector<Row>::size), 2 * 3);
  EXPECT_EQ(report["dispatches_per_token"], 7);
}

TEST_F(EngineApi, BenchComparesKernelsWithTheGivenCeilingOrTheBestOne) {
  BenchCase test{.prompt_tokens = 8, .generated_tokens = 4, .profile = true};
  const Json best = bench(engine, test).get()["profile"]["decode"];
  EXPECT_EQ(best[0]["name"], "product");
  EXPECT_DOUBLE_EQ(best[0]["gb_per_s"], 4);
  EXPECT_DOUBLE_EQ(best[1]["share_of_ceiling"], 0.25);
  test.ceilings = {.gb_per_s = 40, .gops_per_s = 16};
  const Json given = bench(engine, test).get()["profile"];
  EXPECT_DOUBLE_EQ(given["decode"][0]["share_of_ceiling"], 0.1);
  EXPECT_DOUBLE_EQ(given["prefill"][0]["share_of_ceiling"], 0.5);
}

TEST(StopStrings, HoldsBackOnlyWhatMayStartAStop) {
  StopStrings stops({"</end>", ""});
  EXPECT_EQ(stops.push("a </e"), "a ");
  EXPECT_EQ(stops.push("x <"), "</ex ");
  EXPECT_EQ(stops.finish(), "<");
  EXPECT_FALSE(stops.found());
}

TEST(StopStrings, CutsAtTheSamePlaceHoweverTheTextIsSplit) {
  std::mt19937 random(1);
  const auto letters = [&](size_t count) {
    std::string text;
    while (text.size() < count) text += "ab"[random() % 2];
    return text;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const std::string first = letters(5), second = letters(5), text = letters(30);
    StopStrings stops({first, second});
    std::string shown;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random() % 4;
      shown += stops.push(text.substr(at, size));
    }
    EXPECT_EQ(shown + stops.finish(), text.substr(0, std::min(text.find(first), text.find(second))));
  }
}

}  // namespace
}  // namespace weft
