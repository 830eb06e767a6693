#include "text/vocabulary.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <unordered_set>

#include "base/error.h"
#include "text/utf8.h"

namespace weft {
namespace {

// SentencePiece's own limit on a piece is 512 characters. Finding a token's merges takes the square of its length.
constexpr size_t kMaxMergedBytes = 2048;

// Indexed by code point. Printable bytes stand for themselves, and the others take the code points from 256 on.
constexpr auto kByteAlphabet = [] {
  std::array<int16_t, 324> bytes{};
  bytes.fill(-1);
  size_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes.at(printable ? byte : next++) = byte;
  }
  return bytes;
}();

}  // namespace

std::optional<Token> Vocabulary::role(std::string_view name) const {
  const auto found = roles.find(name);
  return found == roles.end() ? std::nullopt : std::optional(found->second);
}

void Vocabulary::pad(size_t size) {
  if (size > kMaxTokens) fail(ErrorKind::unsupported, "the vocabulary has more than {} tokens", kMaxTokens);
  while (texts.size() < size) texts.push_back("[PAD" + std::to_string(texts.size()) + "]");
  types.resize(texts.size(), TokenType::unused);
  if (!scores.empty()) scores.resize(texts.size());
}

Token Vocabulary::checked(int64_t id, std::string_view purpose) const {
  if (id < 0 || std::cmp_greater_equal(id, texts.size())) {
    fail(ErrorKind::corrupt_file, "{} is {}, but the tokenizer has {} tokens", purpose, id, texts.size());
  }
  return static_cast<Token>(id);
}

void Vocabulary::add_stop_token(Token token) {
  if (std::ranges::find(stop_tokens, token) == stop_tokens.end()) stop_tokens.push_back(token);
}

TokenType token_type(int64_t number) {
  if (number < static_cast<int>(TokenType::normal) || number > static_cast<int>(TokenType::byte)) {
    fail(ErrorKind::corrupt_file, "the tokenizer has a token of unknown type {}", number);
  }
  return static_cast<TokenType>(number);
}

std::optional<char> fallback_byte(std::string_view text) {
  if (text.size() != 6 || !text.starts_with("<0x") || !text.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&text[3], &text[5], byte, 16).ptr != &text[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::optional<std::string> from_byte_alphabet(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto [form, size, code_point] = first_character(text);
    if (form != Utf8Character::Form::whole || code_point >= kByteAlphabet.size() || kByteAlphabet[code_point] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(kByteAlphabet[code_point]);
    text.remove_prefix(size);
  }
  return bytes;
}

std::string token_bytes(const Vocabulary& vocabulary, Token token) {
  const std::string& text = vocabulary.texts[token];
  const TokenType type = vocabulary.types[token];
  if (type == TokenType::unused) return {};
  if (is_control(type)) return text;
  if (const auto byte = fallback_byte(text); byte && type == TokenType::byte) return {*byte};
  if (vocabulary.pipeline.marks_spaces()) return replace_all(text, "\u2581", " ");
  return vocabulary.pipeline.is_byte_level() && !is_added(type) ? from_byte_alphabet(text).value_or(text) : text;
}

std::pair<std::string_view, std::string_view> split_merge(std::string_view merge) {
  const size_t space = merge.find(' ', 1);
  if (space == std::string_view::npos) fail(ErrorKind::corrupt_file, "the merge '{}' is not two tokens", merge);
  return {merge.substr(0, space), merge.substr(space + 1)};
}

std::vector<std::string> merges_from_scores(const Vocabulary& vocabulary) {
  std::vector<Token> mergeable;
  std::unordered_set<std::string_view> pieces(vocabulary.texts.size());
  for (Token token = 0; token < vocabulary.scores.size(); ++token) {
    const std::string& text = vocabulary.texts[token];
    const TokenType type = vocabulary.types[token];
    if (type != TokenType::normal && type != TokenType::user_defined) continue;
    if (std::isnan(vocabulary.scores[token])) fail(ErrorKind::corrupt_file, "token {} has no valid score", token);
    if (text.size() > kMaxMergedBytes)
      fail(ErrorKind::unsupported, "token {} is over {} bytes", token, kMaxMergedBytes);
    // No merge can make these: spaces have become U+2581 by then, and the text is valid.
    if (text.empty() || text.find(' ') != std::string::npos || find_invalid_utf8(text) != std::string::npos) continue;
    if (pieces.insert(text).second) mergeable.push_back(token);
  }

  struct Merge {
    float score;
    uint32_t left_bytes;
    Token product;
  };
  std::vector<Merge> found;
  for (const Token token : mergeable) {
    const std::string_view text = vocabulary.texts[token];
    for (uint32_t cut = 1; cut < text.size(); ++cut) {
      if (!is_continuation_byte(text[cut]) && pieces.contains(text.substr(0, cut)) &&
          pieces.contains(text.substr(cut))) {
        found.push_back({vocabulary.scores[token], cut, token});
      }
    }
  }
  // Among equal scores SentencePiece takes the leftmost pair, whose left side is the one that has been growing.
  std::ranges::sort(found, [](const Merge& a, const Merge& b) {
    return std::tie(b.score, b.left_bytes, a.product) < std::tie(a.score, a.left_bytes, b.product);
  });

  std::vector<std::string> merges;
  merges.reserve(found.size());
  for (const Merge& merge : found)
    merges.emplace_back(vocabulary.texts[merge.product]).insert(merge.left_bytes, 1, ' ');
  return merges;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size())) {
    result.append(text, 0, at).append(to);
  }
  return result.append(text);
}

}  // namespace weft
