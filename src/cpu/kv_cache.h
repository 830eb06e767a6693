#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "cpu/memory.h"
#include "graph/backend.h"
#include "graph/graph.h"
#include "graph/history.h"

namespace weft::cpu {

// A cache block spans this many positions, and heads are cut into strips of this many values.
inline constexpr size_t kSide = 32;

// One head's keys and values for kSide positions, in square strips padded with zeros. Each key and value is stored
// divided by a scale of its own, which lets integers hold activations of any size.
template <class T>
struct CacheBlock {
  using Square = std::array<std::array<T, kSide>, kSide>;

  CacheBlock(std::byte* memory, size_t strips)
      : key_scales(reinterpret_cast<float*>(memory)),
        value_scales(key_scales + kSide),
        keys(reinterpret_cast<Square*>(value_scales + kSide)),
        values(keys + strips) {}

  float* key_scales;
  float* value_scales;
  Square* keys;    // [strip][index in the strip][position]
  Square* values;  // [strip][position][index in the strip]
};

// Each is its size in bytes.
enum class CacheType : uint8_t { int8 = 1, int16 = 2, f32 = 4 };

// Every sequence's keys and values, in pages that are added as it grows and never move, and its recurrent states.
// Sliding windows have pages of their own, which are used in a ring.
class KvCache {
 public:
  static constexpr size_t kPageBlocks = 4;  // of each head

  // One head of one sequence.
  struct Head {
    std::span<const Buffer> pages;
    size_t offset_bytes;
    size_t block_bytes;

    std::byte* block(size_t index) const {
      return pages[index / kPageBlocks % pages.size()].data<std::byte>() + offset_bytes +
             index % kPageBlocks * block_bytes;
    }
  };

  KvCache(const Graph& graph, CacheType type);

  CacheType type() const { return type_; }
  uint64_t bytes() const;

  // Makes room for the rows' positions, or throws `out_of_memory`. `other_bytes` are in use elsewhere.
  void reserve(std::span<const Row> rows, uint64_t other_bytes);
  void release(SequenceId sequence);
  History& history() { return history_; }

  Head head(SequenceId sequence, const op::Attention& attention, size_t kv_head) const;
  float* state(SequenceId sequence, uint32_t state_slot, uint32_t copy) const;

 private:
  struct Sequence {
    std::array<std::vector<Buffer>, 2> pages;  // the second are the windows'
    Buffer states;
  };

  size_t block_bytes(const op::Attention& attention) const;

  CacheType type_;
  std::vector<uint64_t> slot_offsets_bytes_;
  std::array<uint64_t, 2> page_bytes_{};
  std::vector<uint64_t> state_offsets_ = {0};  // in one copy of the states, and then its end
  History history_;
  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace weft::cpu
