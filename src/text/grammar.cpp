#include "text/grammar.h"

namespace weft {

using bindings::ask;
using bindings::Question;

Grammar::Grammar(Tokenizer tokenizer, std::string_view source)
    : tokenizer_(std::move(tokenizer)), matcher_(bindings::new_matcher(tokenizer_.grammar_compiler(), source)) {}

Grammar::Grammar(const Grammar& other) : tokenizer_(other.tokenizer_), matcher_(bindings::copy(*other.matcher_)) {}

bool Grammar::accept(Token token) {
  const std::string_view bytes = tokenizer_.bytes(token);
  return !bytes.empty() && !bytes.starts_with('\xFF') && ask(*matcher_, Question::accept, token)[0] != 0;
}

std::vector<Token> Grammar::forced() { return ask(*matcher_, Question::forced); }

std::vector<uint32_t> Grammar::mask() {
  std::vector<uint32_t> words = ask(*matcher_, Question::mask);
  // The compiler's vocabulary ends with a token of its own.
  words.resize(tokenizer_.size() / 32 + 1);
  words.back() &= (1U << (tokenizer_.size() % 32)) - 1;
  return words;
}

bool Grammar::complete() { return ask(*matcher_, Question::complete)[0] != 0; }

bool Grammar::ended() { return ask(*matcher_, Question::ended)[0] != 0; }

}  // namespace weft
