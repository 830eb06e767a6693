#include "cpu/kv_cache.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"

namespace weft::cpu {

KvCache::KvCache(const Graph& graph, CacheType type) : type_(type), history_(graph) {
  for (const Node& node : graph.nodes) {
    if (state_values(node) > 0) state_offsets_.push_back(state_offsets_.back() + state_values(node));
    const auto* attention = std::get_if<op::Attention>(&node.op);
    if (attention == nullptr || attention->shared) continue;
    uint64_t& page_bytes = page_bytes_[attention->window > 0];
    slot_offsets_bytes_.resize(std::max<size_t>(slot_offsets_bytes_.size(), attention->cache_slot + 1));
    slot_offsets_bytes_[attention->cache_slot] = page_bytes;
    page_bytes += uint64_t{attention->kv_heads} * kPageBlocks * block_bytes(*attention);
  }
}

uint64_t KvCache::bytes() const {
  uint64_t total = 0;
  for (const auto& [id, sequence] : sequences_) {
    total +=
        sequence.pages[0].size() * page_bytes_[0] + sequence.pages[1].size() * page_bytes_[1] + sequence.states.bytes();
  }
  return total;
}

void KvCache::reserve(std::span<const Row> rows, uint64_t other_bytes) {
  constexpr uint32_t kPagePositions = kPageBlocks * kSide;
  const auto require = [&](uint64_t more_bytes) {
    require_memory(other_bytes + bytes() + more_bytes, "the model with this much context");
  };
  for (const Row& row : rows | std::views::reverse) {  // last first, to refuse before allocating
    Sequence& sequence = sequences_[row.sequence];
    for (const bool windowed : {false, true}) {
      std::vector<Buffer>& pages = sequence.pages[windowed];
      const uint64_t page_bytes = page_bytes_[windowed];
      const size_t needed =
          (windowed ? std::min(row.position, history_.ring() - 1) : row.position) / kPagePositions + 1;
      if (needed <= pages.size() || page_bytes == 0) continue;
      require((needed - pages.size()) * page_bytes);
      while (pages.size() < needed) {
        Buffer page;
        std::fill_n(page.reserve<std::byte>(page_bytes), page_bytes, std::byte{0});
        pages.push_back(std::move(page));
      }
    }
    if (const uint64_t values = History::kCopies * state_offsets_.back(); values > 0 && sequence.states.bytes() == 0) {
      require(values * sizeof(float));
      sequence.states.reserve<float>(values);
    }
  }
}

void KvCache::release(SequenceId sequence) {
  sequences_.erase(sequence);
  history_.release(sequence);
}

KvCache::Head KvCache::head(SequenceId sequence, const op::Attention& attention, size_t kv_head) const {
  const size_t bytes = block_bytes(attention);
  return {sequences_.at(sequence).pages[attention.window > 0],
          static_cast<size_t>(slot_offsets_bytes_[attention.cache_slot]) + kv_head * kPageBlocks * bytes, bytes};
}

float* KvCache::state(SequenceId sequence, uint32_t state_slot, uint32_t copy) const {
  return sequences_.at(sequence).states.data<float>() + copy * state_offsets_.back() + state_offsets_[state_slot];
}

size_t KvCache::block_bytes(const op::Attention& attention) const {
  const size_t strips = divide_up<size_t>(attention.head_size, kSide);
  return 2 * kSide * (sizeof(float) + strips * kSide * static_cast<size_t>(type_));
}

}  // namespace weft::cpu
