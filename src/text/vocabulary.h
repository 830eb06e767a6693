#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/pipeline.h"
#include "text/tokenizer.h"

namespace weft {

inline constexpr size_t kMaxTokens = size_t{1} << 21U;

// Numbered as in SentencePiece and GGUF.
enum class TokenType : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

inline bool is_control(TokenType type) { return type == TokenType::control || type == TokenType::unknown; }
// An added token is found in the text before any merging.
inline bool is_added(TokenType type) { return is_control(type) || type == TokenType::user_defined; }

// The options of an added token, by their names in tokenizer.json.
inline constexpr std::string_view kAddedTokenOptions[] = {"lstrip", "rstrip", "single_word", "normalized"};

using NamedTexts = std::map<std::string, std::string, std::less<>>;

// A tokenizer as plain data, whichever kind of file it came from.
struct Vocabulary {
  // By id.
  std::vector<std::string> texts;
  std::vector<TokenType> types;
  std::vector<float> scores;  // SentencePiece's; if there are any, they stand in for `merges`

  std::vector<std::string> merges;                    // "left right", the first to apply first
  std::map<Token, std::vector<std::string>> options;  // those of kAddedTokenOptions that are on
  Pipeline pipeline;

  std::map<std::string, Token, std::less<>> roles;  // "bos_token", "eos_token" and so on
  std::vector<Token> before_text;                   // added around raw text
  std::vector<Token> after_text;
  std::vector<Token> stop_tokens;
  NamedTexts chat_templates;  // "default", and perhaps "tool_use"

  std::optional<Token> role(std::string_view name) const;
  // Grows the vocabulary with unused tokens.
  void pad(size_t size);
  // Takes any number, and throws unless it is an id.
  Token checked(int64_t id, std::string_view purpose) const;
  void add_stop_token(Token token);
};

// Throws for a type that is not listed.
TokenType token_type(int64_t number);

// The byte that a text such as "<0x0A>" stands for.
std::optional<char> fallback_byte(std::string_view text);
// The bytes that a text in GPT-2's printable alphabet stands for, unless it has other characters.
std::optional<std::string> from_byte_alphabet(std::string_view text);
std::string to_byte_alphabet(std::string_view bytes);
// What a token adds to decoded text.
std::string token_bytes(const Vocabulary& vocabulary, Token token);

std::pair<std::string_view, std::string_view> split_merge(std::string_view merge);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace weft
