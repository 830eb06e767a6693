#pragma once

#include <optional>
#include <string>

#include "quantize/sensitivity.h"
#include "text/tokenizer.h"
#include "validate/workload.h"

// The text that a model is calibrated on.
namespace weft::fitting {

struct Extent {
  size_t tokens;   // in all, at most
  size_t longest;  // of one passage
};

// The start of a text, or of JSON Lines of chats and prompts.
Passages read_passages(const Tokenizer& tokenizer, const validate::PromptFile& file, Extent extent);

struct SampleRequest {
  Passages openings;  // used in turn
  Extent extent;
  std::vector<Token> stop_tokens;
  uint64_t seed;
  Progress progress;
};

// Has the model write passages of several lengths, many at a time.
Passages sample_passages(Backend& backend, const SampleRequest& request);

std::vector<std::byte> to_bytes(const Passages& passages);
Passages passages_from(std::span<const std::byte> bytes);

// With control tokens spelled out, and a blank line after each passage.
std::string to_text(const Tokenizer& tokenizer, const Passages& passages);

}  // namespace weft::fitting
