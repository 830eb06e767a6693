#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/string_index.h"
#include "text/vocabulary.h"

namespace weft {

// Byte-pair encoding of one word, by a list of merges or by SentencePiece's scores. It never makes a control token
// out of several characters. The `tokenizers` crate has a model for this, but it takes seconds to build its tables
// for a large vocabulary, and it cannot break ties between scores as SentencePiece does.
class Bpe {
 public:
  // `vocabulary` must outlive this.
  explicit Bpe(const Vocabulary& vocabulary);

  void encode(std::string_view word, std::vector<Token>& tokens) const;

 private:
  std::optional<Token> find_ordinary(std::string_view text) const;
  // Lower goes first. Empty if the two sides of `cut` do not merge.
  std::optional<float> priority(std::string_view pair, size_t cut) const;
  std::vector<std::string_view> merge(std::string_view word) const;
  bool append_bytes(std::string_view character, std::vector<Token>& tokens) const;
  std::string without_unknown_characters(std::string_view word) const;

  const Vocabulary& vocabulary_;
  StringIndex ids_;
  StringIndex ranks_;
  std::optional<Token> unknown_;
};

}  // namespace weft
