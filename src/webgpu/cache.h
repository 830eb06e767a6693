#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/history.h"
#include "webgpu/launch.h"
#include "webgpu/row_pool.h"
#include "webgpu/stages.h"

namespace weft::gpu {

// Of one position's keys and values.
inline uint32_t position_octets(const op::Attention& attention) {
  return 2 * attention.kv_heads * padded(attention.head_size) / 8;
}

// As in batch.wgsl: where a row finds its sequence's past, other than in the caches that keep every position.
struct RowPast {
  uint32_t ring_start, run_start, load, store;
};

// What sequences keep from step to step: a buffer of keys and values for each attention op, and one of states for each
// recurrent op.
class Cache {
 public:
  Cache(Device& device, const Graph& graph, CacheFormat format);

  // Makes room for the rows. That may move the cache to new buffers, which `generation` counts.
  Task<> reserve(std::span<const Row> rows);
  void release(SequenceId sequence);
  History& history() { return history_; }

  // Gives a kernel the op's buffer and the constants of its layout.
  Launch& supply(Launch& launch, const op::Attention& attention) const;
  Binding states(uint32_t state_slot) const { return pools_[kStates].binding(state_slot); }
  // The fragment that reads it.
  std::string_view decoder() const { return format_ == CacheFormat::q8 ? "cache_q8" : "cache_f16"; }
  CacheFormat format() const { return format_; }
  uint32_t row_bytes(const op::Attention& attention) const;

  uint32_t start_of(SequenceId sequence) const { return pools_[kWhole].start_of(sequence); }
  RowPast past_of(SequenceId sequence, const History::Access& access) const;
  // The most keys that a row could see.
  uint32_t capacity() const { return std::max(pools_[kWhole].capacity(), pools_[kRings].capacity()); }
  uint32_t generation() const;
  uint64_t size_bytes() const;

 private:
  enum Kind : uint8_t { kWhole, kRings, kStates };

  CacheFormat format_;
  History history_;
  std::vector<RowPool> pools_;  // one of each kind
};

}  // namespace weft::gpu
