#pragma once

#include <deque>
#include <vector>

#include "graph/sampling.h"
#include "text/grammar.h"

namespace weft {

// Which tokens a reply may go on with: those that its grammar forces, or else those that it allows, and stop tokens
// where it may end. `accept` and `mask` always agree, so a reply does not depend on which of them was used.
class Constraint {
 public:
  Constraint(const Grammar& grammar, std::vector<Token> stop_tokens, uint32_t vocabulary);

  bool accept(Token token);
  TokenMask mask();
  const std::deque<Token>& forced() const { return forced_; }
  bool ended() const { return ended_; }

 private:
  void look_ahead();

  Grammar grammar_;
  std::vector<Token> stop_tokens_;
  uint32_t vocabulary_;
  std::deque<Token> forced_;
  bool ended_ = false;
};

}  // namespace weft
