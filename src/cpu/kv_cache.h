#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "cpu/memory.h"
#include "graph/backend.h"
#include "graph/graph.h"

namespace weft::cpu {

inline constexpr size_t kBlockPositions = 32;

// One head's keys and values for kBlockPositions positions. Each is stored divided by a scale of its own, which lets
// int16 hold activations of any size.
template <class T>
struct CacheBlock {
  CacheBlock(std::byte* memory, size_t head_size)
      : key_scales(reinterpret_cast<float*>(memory)),
        value_scales(key_scales + kBlockPositions),
        keys(reinterpret_cast<T*>(value_scales + kBlockPositions)),
        values(keys + head_size * kBlockPositions) {}

  // Padded with zeros to whole tiles of the widest vectors.
  static size_t value_width(size_t head_size) { return round_up(head_size, 32); }
  static size_t bytes(size_t head_size) {
    return kBlockPositions * (2 * sizeof(float) + (head_size + value_width(head_size)) * sizeof(T));
  }

  float* key_scales;
  float* value_scales;
  T* keys;    // [head_size, kBlockPositions]
  T* values;  // [kBlockPositions, value_width]
};

enum class CacheType : uint8_t { f32, int16 };

// Every sequence's keys and values, in pages that are added as it grows and never move.
class KvCache {
 public:
  static constexpr size_t kPageBlocks = 4;  // of each head

  // One head of one sequence.
  struct Head {
    const Buffer* pages;
    size_t offset_bytes;
    size_t block_bytes;

    std::byte* block(size_t index) const {
      return pages[index / kPageBlocks].data<std::byte>() + offset_bytes + index % kPageBlocks * block_bytes;
    }
  };

  KvCache(const Graph& graph, CacheType type);

  CacheType type() const { return type_; }
  uint64_t bytes() const;

  // Makes room for the rows' positions, or throws `out_of_memory`. `other_bytes` are in use elsewhere.
  void reserve(std::span<const Row> rows, uint64_t other_bytes);
  void release(SequenceId sequence) { pages_.erase(sequence); }

  Head head(SequenceId sequence, const op::Attention& attention, size_t kv_head) const;

 private:
  size_t block_bytes(const op::Attention& attention) const;

  CacheType type_;
  std::vector<uint64_t> slot_offsets_bytes_;
  uint64_t page_bytes_ = 0;
  std::map<SequenceId, std::vector<Buffer>> pages_;
};

}  // namespace weft::cpu
