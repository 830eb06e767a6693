#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "webgpu/buffer.h"
#include "webgpu/launch.h"
#include "webgpu/stages.h"

namespace weft::gpu {

// Of one position's keys and values.
inline uint32_t position_octets(const op::Attention& attention) {
  return 2 * attention.kv_heads * padded(attention.head_size) / 8;
}

// Keys and values, a buffer for each attention op. A sequence has the same run of rows in all of them.
class Cache {
 public:
  Cache(Device& device, std::span<const Stage> stages, CacheFormat format);

  // Makes room for the rows. That may move the cache to new buffers, which `generation` counts.
  Task<> reserve(std::span<const Row> rows);
  void release(SequenceId sequence) { runs_.erase(sequence); }

  // Gives a kernel the op's buffer and the constants of its layout.
  Launch& supply(Launch& launch, const op::Attention& attention) const;
  // The fragment that reads it.
  std::string_view decoder() const { return format_ == CacheFormat::q8 ? "cache_q8" : "cache_f16"; }
  CacheFormat format() const { return format_; }
  uint32_t row_bytes(const op::Attention& attention) const;

  uint32_t start_of(SequenceId sequence) const { return runs_.at(sequence).start; }
  uint32_t capacity() const { return capacity_; }
  uint32_t generation() const { return generation_; }
  uint64_t size_bytes() const { return position_bytes() * capacity_; }

 private:
  struct Run {
    uint32_t start;
    uint32_t rows;
  };
  using Runs = std::map<SequenceId, Run>;

  uint64_t position_bytes() const;
  Task<> grow(SequenceId sequence, uint32_t positions);
  Task<> move_to(Runs runs, uint32_t capacity);

  Device& device_;
  CacheFormat format_;
  std::vector<uint32_t> row_bytes_;
  std::vector<Buffer> buffers_;
  Runs runs_;
  uint32_t capacity_ = 0;
  uint32_t max_capacity_ = UINT32_MAX;
  uint32_t generation_ = 0;
};

}  // namespace weft::gpu
