#include <gtest/gtest.h>

#include "base/error.h"
#include "engine/load.h"

namespace weft {
namespace {

const LoadOptions kExactCpu{.device = DeviceChoice::cpu, .kernels = KernelTier::portable, .threads = 1};

std::vector<Token> tokens_of(Generation& generation) {
  std::vector<Token> tokens;
  for (Piece piece; !piece.finish;) {
    piece = generation.next().get();
    tokens.insert(tokens.end(), piece.tokens.begin(), piece.tokens.end());
  }
  return tokens;
}

TEST(EngineOnCpu, BatchedAndCachedRequestsSampleWhatFreshOnesDo) {
  const Engine engine = load_engine({"tiny"}, kExactCpu).get();
  std::vector<Request> requests;
  std::vector<std::vector<Token>> alone;
  for (uint32_t i = 0; i < 4; ++i) {
    requests.push_back({.prompt = std::vector<Token>(3 + (7 * i), 300 + i),
                        .sampling = {.repetition_penalty = 1.5F, .frequency_penalty = 1, .temperature = 1, .seed = i},
                        .max_tokens = 10 + (5 * i),
                        .reuse_prefix = false});
    Generation generation = engine.generate(requests.back());
    alone.push_back(tokens_of(generation));
    requests.back().reuse_prefix = true;
  }
  for (const bool all_cached : {false, true}) {
    std::vector<Generation> together;
    for (const Request& request : requests) together.push_back(engine.generate(request));
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(tokens_of(together[i]), alone[i]);
      if (all_cached) EXPECT_EQ(together[i].usage().cached_tokens, requests[i].prompt.size() - 1);
    }
  }
}

TEST(EngineOnCpu, MemoryIsFlatOverManyCalls) {
  const Engine engine = load_engine({"tiny"}, kExactCpu).get();
  const auto memory_after = [&](Token calls) {
    for (Token token = 0; token < calls; ++token) {
      Generation generation = engine.generate({.prompt = {token, 1, 2}, .max_tokens = 8});
      tokens_of(generation);
      engine.logits({token, 1}).get();
    }
    return engine.memory_bytes();
  };
  const uint64_t at_first = memory_after(2);
  EXPECT_EQ(memory_after(200), at_first);
}

TEST(EngineOnCpu, ProgressCanStopALoad) {
  LoadOptions options = kExactCpu;
  options.progress = [](uint64_t, uint64_t) { fail(ErrorKind::aborted, "enough"); };
  EXPECT_THROW(load_engine({"tiny"}, options).get(), Error);
}

}  // namespace
}  // namespace weft
