#pragma once

#include <span>
#include <string>

#include "text/tokenizer.h"

namespace weft {

struct DecodeOptions {
  // True for a chat reply or a whole text, whose prefix space is dropped; false when continuing a prompt.
  bool starts_text = true;
  bool show_control = false;
  std::vector<Token> shown_controls;  // these are shown anyway
};

// Turns tokens into text as they come. What it returns is always valid UTF-8: half a character waits for its other
// half, and bytes that can never be a character become U+FFFD.
class TextDecoder {
 public:
  explicit TextDecoder(Tokenizer tokenizer, DecodeOptions options = {});

  std::string push(Token token);
  // Gives up on a character that was left unfinished.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool show_control_;
  std::vector<Token> shown_controls_;
  bool drop_space_;
  std::string pending_;
};

std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens, DecodeOptions options = {});

}  // namespace weft
