#include "text/bpe.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <tuple>

#include "base/error.h"
#include "text/utf8.h"

namespace weft {
namespace {

// Two neighbouring symbols, by their offsets in the word.
struct Pair {
  float priority;
  uint32_t start;
  uint32_t cut;
  uint32_t end;

  bool operator>(const Pair& other) const { return std::tie(priority, start) > std::tie(other.priority, other.start); }
};

}  // namespace

Bpe::Bpe(const Vocabulary& vocabulary) : vocabulary_(vocabulary), ids_(vocabulary.texts), ranks_(vocabulary.merges) {
  if (const auto& text = vocabulary.pipeline.unknown_token()) unknown_ = ids_.find(*text);
  if (std::ranges::any_of(vocabulary.scores, [](float score) { return std::isnan(score); })) {
    fail(ErrorKind::corrupt_file, "the tokenizer has a token with no valid score");
  }
}

std::optional<Token> Bpe::find_ordinary(std::string_view text) const {
  const std::optional<Token> token = ids_.find(text);
  if (!token) return std::nullopt;
  const TokenType type = vocabulary_.types[*token];
  return type == TokenType::normal || type == TokenType::user_defined ? token : std::nullopt;
}

std::optional<float> Bpe::priority(std::string_view pair, size_t cut) const {
  const std::optional<Token> product = find_ordinary(pair);
  if (!product) return std::nullopt;
  if (!vocabulary_.scores.empty()) return -vocabulary_.scores[*product];
  return ranks_.find(std::string(pair).insert(cut, 1, ' '));
}

std::vector<std::string_view> Bpe::merge(std::string_view word) const {
  // For the symbol that starts at each offset: where it ends (0 once merged away), and where the one before starts.
  struct Symbol {
    uint32_t end;
    uint32_t previous;
  };
  std::vector<Symbol> symbols(word.size() + 1);
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> pairs;
  const auto offer = [&](uint32_t cut) {
    if (cut == 0 || cut == word.size()) return;
    const auto [end, start] = symbols[cut];
    if (const auto found = priority(word.substr(start, end - start), cut - start))
      pairs.push({*found, start, cut, end});
  };

  for (uint32_t start = 0; start < word.size(); start = symbols[start].end) {
    const uint32_t end = start + first_character(word.substr(start)).bytes;
    symbols[start].end = end;
    symbols[end].previous = start;
    offer(start);
  }
  while (!pairs.empty()) {
    const Pair pair = pairs.top();
    pairs.pop();
    if (symbols[pair.start].end != pair.cut || symbols[pair.cut].end != pair.end) continue;
    symbols[pair.start].end = pair.end;
    symbols[pair.cut].end = 0;
    symbols[pair.end].previous = pair.start;
    offer(pair.start);
    offer(pair.end);
  }

  std::vector<std::string_view> merged;
  for (uint32_t start = 0; start < word.size(); start = symbols[start].end) {
    merged.push_back(word.substr(start, symbols[start].end - start));
  }
  return merged;
}

bool Bpe::append_bytes(std::string_view character, std::vector<Token>& tokens) const {
  if (!vocabulary_.pipeline.has_byte_fallback()) return false;
  constexpr std::string_view kHex = "0123456789ABCDEF";
  const size_t before = tokens.size();
  for (const uint8_t byte : character) {
    const std::optional<Token> token = ids_.find(std::string{'<', '0', 'x', kHex[byte >> 4U], kHex[byte & 15U], '>'});
    if (!token) {
      tokens.resize(before);
      return false;
    }
    tokens.push_back(*token);
  }
  return true;
}

// With no way to write a character, transformers drops it before merging. SmolLM2 lacks some control characters.
std::string Bpe::without_unknown_characters(std::string_view word) const {
  std::string kept;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).bytes);
    if (ids_.find(character)) kept += character;
    word.remove_prefix(character.size());
  }
  return kept;
}

void Bpe::encode(std::string_view word, std::vector<Token>& tokens) const {
  const Pipeline& pipeline = vocabulary_.pipeline;
  std::string text = pipeline.is_byte_level() ? to_byte_alphabet(word) : std::string(word);
  if (const auto whole = pipeline.ignores_merges() ? find_ordinary(text) : std::nullopt) {
    tokens.push_back(*whole);
    return;
  }
  if (!unknown_ && !pipeline.has_byte_fallback()) text = without_unknown_characters(text);

  bool after_unknown = false;
  for (const std::string_view symbol : merge(text)) {
    const std::optional<Token> token = ids_.find(symbol);
    if (token) tokens.push_back(*token);
    const bool unknown = !token && !append_bytes(symbol, tokens);
    if (unknown && unknown_ && !(after_unknown && pipeline.fuses_unknown())) tokens.push_back(*unknown_);
    after_unknown = unknown;
  }
}

}  // namespace weft
