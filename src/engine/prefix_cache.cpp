#include "engine/prefix_cache.h"

#include <algorithm>

namespace weft {

PrefixCache::Claim PrefixCache::claim(std::span<const Token> prompt) {
  size_t best = entries_.size();
  uint32_t best_shared = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].claimed) continue;
    const auto shared = static_cast<uint32_t>(std::ranges::mismatch(prompt, entries_[i].tokens).in1 - prompt.begin());
    if (best == entries_.size() || shared > best_shared ||
        (shared == best_shared && entries_[i].idle_since < entries_[best].idle_since)) {
      best = i;
      best_shared = shared;
    }
  }
  return {take(best), best_shared};
}

SequenceId PrefixCache::claim_empty() {
  const auto unused = [](const Entry& entry) { return !entry.claimed && entry.tokens.empty(); };
  return take(std::ranges::find_if(entries_, unused) - entries_.begin());
}

SequenceId PrefixCache::take(size_t index) {
  if (index == entries_.size()) entries_.emplace_back();
  entries_[index] = {.claimed = true};
  return static_cast<SequenceId>(index);
}

void PrefixCache::give_back(SequenceId sequence, std::vector<Token> tokens) {
  const uint64_t idle_since = tokens.empty() ? UINT64_MAX : ++returns_;
  entries_[sequence] = {.tokens = std::move(tokens), .idle_since = idle_since};
}

void PrefixCache::clear(Backend& backend) {
  for (SequenceId sequence = 0; sequence < entries_.size(); ++sequence) {
    if (entries_[sequence].claimed) continue;
    entries_[sequence].tokens.clear();
    backend.release(sequence);
  }
}

}  // namespace weft
