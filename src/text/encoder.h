#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/bindings.h"
#include "text/bpe.h"
#include "text/vocabulary.h"

namespace weft {

// Turns text into tokens. The `tokenizers` crate finds the added tokens and the words, and `Bpe` merges each word.
class Encoder {
 public:
  // `vocabulary` must outlive this.
  explicit Encoder(const Vocabulary& vocabulary);

  std::vector<Token> encode(std::string_view text, bool parse_control) const;

  // A control token that follows this text is read as that token even without `parse_control`. No input can guess it.
  const std::string& control_prefix() const { return control_prefix_; }

 private:
  Bpe bpe_;
  std::string control_prefix_;
  std::vector<Token> added_tokens_;  // in the order that the crate was given them
  std::shared_ptr<const bindings::Tokenizer> splitter_;
};

}  // namespace weft
