#include "cpu/kv_cache.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"

namespace weft::cpu {

KvCache::KvCache(const Graph& graph, CacheType type) : type_(type) {
  for (const Node& node : graph.nodes) {
    const auto* attention = std::get_if<op::Attention>(&node.op);
    if (attention == nullptr) continue;
    slot_offsets_bytes_.resize(std::max<size_t>(slot_offsets_bytes_.size(), attention->cache_slot + 1));
    slot_offsets_bytes_[attention->cache_slot] = page_bytes_;
    page_bytes_ += uint64_t{attention->kv_heads} * kPageBlocks * block_bytes(*attention);
  }
}

uint64_t KvCache::bytes() const {
  uint64_t total = 0;
  for (const auto& [sequence, pages] : pages_) total += pages.size() * page_bytes_;
  return total;
}

void KvCache::reserve(std::span<const Row> rows, uint64_t other_bytes) {
  for (const Row& row : rows | std::views::reverse) {  // last first, to refuse before allocating
    std::vector<Buffer>& pages = pages_[row.sequence];
    const size_t needed = row.position / (kPageBlocks * kSide) + 1;
    if (needed <= pages.size()) continue;
    require_memory(other_bytes + bytes() + (needed - pages.size()) * page_bytes_, "the model with this much context");
    while (pages.size() < needed) {
      Buffer page;
      std::fill_n(page.reserve<std::byte>(page_bytes_), page_bytes_, std::byte{0});
      pages.push_back(std::move(page));
    }
  }
}

KvCache::Head KvCache::head(SequenceId sequence, const op::Attention& attention, size_t kv_head) const {
  const size_t bytes = block_bytes(attention);
  return {pages_.at(sequence).data(),
          static_cast<size_t>(slot_offsets_bytes_[attention.cache_slot]) + kv_head * kPageBlocks * bytes, bytes};
}

size_t KvCache::block_bytes(const op::Attention& attention) const {
  const size_t strips = divide_up<size_t>(attention.head_size, kSide);
  return 2 * kSide * (sizeof(float) + strips * kSide * static_cast<size_t>(type_));
}

}  // namespace weft::cpu
