#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/bindings.h"
#include "text/tokenizer.h"

namespace weft {

// A place in a grammar, which tokens move forward. A copy goes its own way. Any call may throw `invalid_input` if the
// grammar turns out too complex.
class Grammar {
 public:
  // `source` is llguidance's JSON: {"grammars": [...]}, each a `lark_grammar` or a `json_schema`. The first is the
  // whole, and refers to the others as @name. Throws `invalid_input` if it is malformed or cannot be enforced.
  Grammar(Tokenizer tokenizer, std::string_view source);
  Grammar(const Grammar& other);

  // Moves past the token if the grammar allows it.
  bool accept(Token token);
  // The text that must come next, as the tokenizer would encode it, less any end that could merge with what follows.
  std::vector<Token> forced();
  // A bit for each of the tokenizer's tokens that may come next.
  std::vector<uint32_t> mask();
  // Whether the text may end here, and whether it must.
  bool complete();
  bool ended();

 private:
  Tokenizer tokenizer_;
  bindings::OwnedMatcher matcher_;
};

}  // namespace weft
