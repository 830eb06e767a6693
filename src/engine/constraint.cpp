#include "engine/constraint.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace weft {

Constraint::Constraint(const Grammar& grammar, std::vector<Token> stop_tokens, uint32_t vocabulary)
    : grammar_(grammar), stop_tokens_(std::move(stop_tokens)), vocabulary_(vocabulary) {
  look_ahead();
}

void Constraint::look_ahead() {
  ended_ = grammar_.ended();
  if (ended_ || !forced_.empty()) return;
  for (const Token token : grammar_.forced()) {
    if (token >= vocabulary_)
      fail(ErrorKind::invalid_input, "the grammar needs token {}, which the model lacks", token);
    forced_.push_back(token);
  }
}

bool Constraint::accept(Token token) {
  if (!forced_.empty()) {
    if (token != forced_.front()) return false;
    forced_.pop_front();
  } else if (std::ranges::count(stop_tokens_, token) > 0) {
    return grammar_.complete();
  }
  if (!grammar_.accept(token)) return false;
  look_ahead();
  return true;
}

TokenMask Constraint::mask() {
  TokenMask mask = forced_.empty() ? grammar_.mask() : TokenMask();
  mask.resize(divide_up(vocabulary_, 32U));
  if (vocabulary_ % 32 != 0) mask.back() &= (1U << (vocabulary_ % 32)) - 1;
  const auto set = [&](Token token, bool allowed) {
    if (token < vocabulary_ && allows(mask, token) != allowed) mask[token / 32] ^= 1U << (token % 32);
  };
  if (forced_.empty()) {
    for (const Token token : stop_tokens_) set(token, grammar_.complete());
  } else {
    set(forced_.front(), true);
  }
  if (std::ranges::count(mask, 0U) == std::ssize(mask)) {
    fail(ErrorKind::invalid_input, "the grammar allows none of the model's tokens here");
  }
  return mask;
}

}  // namespace weft
