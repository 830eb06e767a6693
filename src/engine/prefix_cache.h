#pragma once

#include <span>
#include <vector>

#include "graph/backend.h"

namespace weft {

// Hands out the back end's sequences, and remembers the tokens that idle ones still hold.
class PrefixCache {
 public:
  struct Claim {
    SequenceId sequence;
    uint32_t shared_tokens;  // how much of the prompt's start it holds
  };

  // The idle sequence that shares most with `prompt`, and of equals the longest idle. A new one is added only if none
  // is idle, which bounds memory by the most requests that ever ran at once.
  Claim claim(std::span<const Token> prompt);
  // An idle sequence that holds nothing.
  SequenceId claim_empty();
  void give_back(SequenceId sequence, std::vector<Token> tokens);

  // Empties the idle sequences, here and in the back end.
  void clear(Backend& backend);

 private:
  struct Entry {
    std::vector<Token> tokens;
    bool claimed = false;
    uint64_t idle_since = 0;  // in returns; an empty one comes last, since using it takes more memory
  };

  SequenceId take(size_t index);

  std::vector<Entry> entries_;
  uint64_t returns_ = 0;
};

}  // namespace weft
