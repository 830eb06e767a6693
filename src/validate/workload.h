#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"

// What a model is asked, so that its answers can be scored.
namespace weft::validate {

// These use different kernels, so they are scored apart.
enum class Phase : uint8_t { first_token, prefill, decode };
inline constexpr std::array kPhases = {Phase::first_token, Phase::prefill, Phase::decode};

// As in JSON, such as "firstToken".
std::string_view name(Phase phase);

template <class T>
struct ByPhase : std::array<T, kPhases.size()> {
  T& operator[](Phase phase) { return this->at(static_cast<size_t>(phase)); }
  const T& operator[](Phase phase) const { return this->at(static_cast<size_t>(phase)); }
};

// A prompt, or a window of a text.
struct Passage {
  std::vector<Token> tokens;
  uint32_t from;              // the first token whose logits are scored
  std::optional<Token> next;  // what follows in the text; empty for a prompt

  size_t rows() const { return tokens.size() - from; }
};

// One call to an engine: the logits of the tokens from `from` on, after the earlier ones were fed at once.
struct Request {
  Phase phase;
  std::span<const Token> tokens;
  uint32_t from;

  size_t rows() const { return tokens.size() - from; }
  // How many tokens to feed at a time; 0 for as many as the engine likes.
  uint32_t step() const { return phase == Phase::decode ? 1 : 0; }
  // Tells it from any other request, so that an answer cannot be paired with the wrong question.
  std::string name() const;
  Json json() const;
};

struct Workload {
  std::vector<Passage> passages;  // the prompts first
  uint32_t decode_tokens = 0;     // how many of a window's last tokens are also fed one at a time

  std::vector<Request> requests(const Passage& passage) const;
  std::vector<Request> requests() const;
  uint64_t rows(Phase phase) const;
};

// Each line of `text` is a user's message, or with `json_lines` a chat or {"prompt": raw text}. A text whose first line
// is JSON counts as JSON Lines too. Messages call it `name`.
struct PromptFile {
  std::string_view text;
  std::string name;
  bool json_lines = false;
};
bool is_json_lines(const PromptFile& file);
// Reads no more lines once it has `enough_tokens`.
std::vector<Passage> prompt_passages(const Tokenizer& tokenizer, const PromptFile& file,
                                     size_t enough_tokens = SIZE_MAX);

inline constexpr uint32_t kWindowTokens = 512;

struct Windows {
  uint64_t tokens = 8192;  // how much of the text to use; 0 for all
  uint32_t size = kWindowTokens;
  uint32_t skip = 0;  // the tokens at the start of each that are only context
};

// Cuts as llama-perplexity does: a window starts with BOS if the model expects one, and its last token is only
// predicted. Unlike there, a short last window is kept.
std::vector<Passage> text_passages(const Tokenizer& tokenizer, std::string_view text, const Windows& windows);

// For other engines: every request, as JSON.
std::string requests_json(const Workload& workload, size_t vocabulary);

}  // namespace weft::validate
