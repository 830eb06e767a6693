#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/backend.h"

namespace weft {

class Grammar;

// How many requests decode together. Others wait.
inline constexpr uint32_t kMostStreams = 32;

// What to generate. `Engine::request` fills in the model's defaults.
struct Request {
  std::vector<Token> prompt;
  Sampling sampling;
  std::optional<uint32_t> max_tokens;  // the context is a limit too
  std::vector<Token> stop_tokens;
  std::vector<std::string> stop_strings;
  std::shared_ptr<const Grammar> grammar;  // which the reply must follow
  std::vector<Token> shown_controls;       // control tokens to spell in the text
  bool starts_text = false;                // true for a chat reply, whose prefix space is dropped
  bool reuse_prefix = true;                // false computes the whole prompt even if its start is cached
};

enum class Finish : uint8_t { stop, length, aborted };

struct Usage {
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;      // the part of the prompt that was not computed again
  uint32_t completion_tokens = 0;  // a stop token included
  double prefill_seconds = 0;      // from the start of work until the first token arrived
  double decode_seconds = 0;       // from then until the last one did

  // These are 0 if there was nothing to time.
  double prefill_tokens_per_s() const {
    return prefill_seconds > 0 ? (prompt_tokens - cached_tokens) / prefill_seconds : 0;
  }
  double decode_tokens_per_s() const { return decode_seconds > 0 ? (completion_tokens - 1) / decode_seconds : 0; }
};

}  // namespace weft
