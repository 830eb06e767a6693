#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/bindings.h"
#include "text/vocabulary.h"

namespace weft {

// Turns text into tokens with the `tokenizers` crate.
class Encoder {
 public:
  explicit Encoder(const Vocabulary& vocabulary);

  std::vector<Token> encode(std::string_view text, bool parse_control) const;

  // A control token that follows this text is read as that token even without `parse_control`. No input can guess it.
  const std::string& control_prefix() const { return control_prefix_; }

 private:
  std::string control_prefix_;
  std::vector<Token> tokens_;  // by the crate's ids, which it requires to have no gaps
  std::shared_ptr<const bindings::Tokenizer> tokenizer_;
};

}  // namespace weft
