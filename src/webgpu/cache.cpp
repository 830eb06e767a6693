#include "webgpu/cache.h"

#include <array>

namespace weft::gpu {

Cache::Cache(Device& device, const Graph& graph, CacheFormat format) : format_(format), history_(graph) {
  std::array<RowPool::Layout, 3> layouts;
  layouts[kRings].most_rows = history_.ring();
  layouts[kStates].most_rows = History::kCopies;
  for (uint32_t state_slot = 0; const Node& node : graph.nodes) {
    if (state_values(node) > 0) layouts[kStates].row_bytes[state_slot++] = state_values(node) * sizeof(float);
    if (const auto* attention = std::get_if<op::Attention>(&node.op))
      layouts[attention->window > 0 ? kRings : kWhole].row_bytes[attention->cache_slot] = row_bytes(*attention);
  }
  for (RowPool::Layout& layout : layouts) pools_.emplace_back(device, std::move(layout));
}

uint32_t Cache::row_bytes(const op::Attention& attention) const {
  const uint32_t octets = position_octets(attention);
  return format_ == CacheFormat::q8 ? 8 * (octets + divide_up(octets, 16U)) : 16 * octets;
}

Launch& Cache::supply(Launch& launch, const op::Attention& attention) const {
  const bool windowed = attention.window > 0;
  return launch
      .set({{"POSITION_OCTETS", position_octets(attention)},
            {"POSITION_STRIDE", row_bytes(attention) / 8},
            {"WINDOWED", windowed},
            {"RING", windowed ? history_.ring() : 0}})
      .bind({{"cache", pools_[windowed ? kRings : kWhole].binding(attention.cache_slot)}});
}

Task<> Cache::reserve(std::span<const Row> rows) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const SequenceId sequence = rows[i].sequence;
    if (i + 1 < rows.size() && rows[i + 1].sequence == sequence) continue;
    co_await pools_[kWhole].reserve(sequence, rows[i].position + 1);
    co_await pools_[kRings].reserve(sequence, rows[i].position + 1);
    co_await pools_[kStates].reserve(sequence, History::kCopies);
  }
}

void Cache::release(SequenceId sequence) {
  for (RowPool& pool : pools_) pool.release(sequence);
  history_.release(sequence);
}

RowPast Cache::past_of(SequenceId sequence, const History::Access& access) const {
  const auto place = [&](uint32_t copy) {
    return copy == History::kNoCopy ? copy : pools_[kStates].start_of(sequence) + copy;
  };
  return {pools_[kRings].start_of(sequence), access.run_start, place(access.load), place(access.store)};
}

uint32_t Cache::generation() const {
  uint32_t total = 0;
  for (const RowPool& pool : pools_) total += pool.generation();
  return total;
}

uint64_t Cache::size_bytes() const {
  uint64_t total = 0;
  for (const RowPool& pool : pools_) total += pool.size_bytes();
  return total;
}

}  // namespace weft::gpu
