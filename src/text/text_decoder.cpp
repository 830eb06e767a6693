#include "text/text_decoder.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace weft {

constexpr std::string_view kReplacementCharacter = "\uFFFD";

TextDecoder::TextDecoder(Tokenizer tokenizer, DecodeOptions options)
    : tokenizer_(std::move(tokenizer)),
      show_control_(options.show_control),
      shown_controls_(std::move(options.shown_controls)),
      drop_space_(options.starts_text && tokenizer_.adds_prefix_space()) {}

std::string TextDecoder::push(Token token) {
  std::string_view bytes = tokenizer_.bytes(token);
  const bool hidden = tokenizer_.is_control(token) && !show_control_ && std::ranges::count(shown_controls_, token) == 0;
  if (bytes.empty() || hidden) return {};
  if (std::exchange(drop_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  pending_ += bytes;

  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const Utf8Character character = first_character(rest);
    if (character.form == Utf8Character::Form::cut_off) break;
    text += character.form == Utf8Character::Form::whole ? rest.substr(0, character.bytes) : kReplacementCharacter;
    rest.remove_prefix(character.bytes);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string TextDecoder::finish() {
  return std::string(std::exchange(pending_, {}).empty() ? "" : kReplacementCharacter);
}

std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens, DecodeOptions options) {
  TextDecoder decoder(tokenizer, std::move(options));
  std::string text;
  for (const Token token : tokens) text += decoder.push(token);
  return text + decoder.finish();
}

}  // namespace weft
