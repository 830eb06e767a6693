#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generation.h"
#include "engine/request.h"
#include "text/tokenizer.h"

namespace weft {

class Scheduler;

struct EngineInfo {
  std::string model;  // its name
  uint32_t vocabulary = 0;
  uint32_t context = 0;  // the most tokens in a prompt and its reply together
  Sampling sampling;     // the model's defaults
  std::vector<Token> stop_tokens;
  bool on_gpu = false;
  KernelTier tier = KernelTier::portable;
  std::string device;                // for people
  std::vector<std::string> notices;  // what a user should hear of, such as a tier that failed its self-check
};

// A model on a device. Copies share it, and it is freed with the last copy and the last `Generation`. Calls may overlap
// as coroutines, but must come from one thread at a time. An error ends only the requests it concerns.
class Engine {
 public:
  Engine(std::unique_ptr<Backend> backend, EngineInfo info, std::optional<Tokenizer> tokenizer);

  const EngineInfo& info() const { return info_; }
  uint64_t memory_bytes() const;

  bool has_tokenizer() const { return tokenizer_.has_value(); }
  // Throws if the model has none.
  const Tokenizer& tokenizer() const;

  // Raw text, with the BOS that the model expects. No text at all gives BOS alone, if there is one.
  std::vector<Token> encode_prompt(std::string_view text) const;

  // A request with the model's stop tokens and sampling defaults, and a fresh seed.
  Request request(std::vector<Token> prompt) const;
  // The same for a prompt that the chat template made.
  Request chat_request(std::vector<Token> prompt) const;
  // Throws for a request that does not fit or is out of range. This and the four calls above suit any thread.
  void check(const Request& request) const;

  // Checks the request and queues it.
  Generation generate(Request request) const;
  // Lets fewer than kMostStreams requests run at once, since each needs a cache.
  void limit_streams(uint32_t streams) const;
  // Moves every request along a little, which `Generation::next` otherwise does.
  Task<> advance() const;

  // [tokens - from, vocabulary], computed `step` tokens at a time; 0 lets the engine choose. The tokens before `from`
  // are only context, and are fed at once.
  Task<std::vector<float>> logits(std::vector<Token> tokens, uint32_t step = 0, uint32_t from = 0) const;

  // Each kernel's share of a step of `rows` tokens that follows `depth` cached ones, in each of `sequences`.
  struct Step {
    uint32_t rows = 1;
    uint32_t depth = 0;
    uint32_t sequences = 1;
    uint32_t repetitions = 1;  // the run of median length is reported
    Sampling sampling;
  };
  Task<std::vector<KernelTime>> profile(Step step) const;

  // Aborts every request, waits for the device and frees the model at once. Later calls throw `aborted`.
  Task<> close() const;

 private:
  EngineInfo info_;
  std::optional<Tokenizer> tokenizer_;
  std::shared_ptr<Scheduler> scheduler_;
};

}  // namespace weft
