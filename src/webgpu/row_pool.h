#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "graph/backend.h"
#include "webgpu/buffer.h"

namespace weft::gpu {

// Buffers of rows, in all of which a sequence has the same run.
class RowPool {
 public:
  struct Layout {
    std::map<uint32_t, uint64_t> row_bytes;  // of each buffer, by its slot
    uint32_t most_rows = UINT32_MAX;         // of one sequence
  };

  RowPool(Device& device, Layout layout);

  // Gives the sequence that many rows, or the most it may have. That may move all to new buffers, which `generation`
  // counts.
  Task<> reserve(SequenceId sequence, uint32_t rows);
  void release(SequenceId sequence) { runs_.erase(sequence); }

  Binding binding(uint32_t slot) const { return buffers_.at(slot).whole(); }
  uint32_t start_of(SequenceId sequence) const { return buffers_.empty() ? 0 : runs_.at(sequence).start; }
  uint32_t capacity() const { return capacity_; }
  uint32_t generation() const { return generation_; }
  uint64_t size_bytes() const { return row_bytes_ * capacity_; }

 private:
  struct Run {
    uint32_t start;
    uint32_t rows;
  };
  using Runs = std::map<SequenceId, Run>;

  std::map<uint32_t, Buffer> allocate(uint32_t capacity) const;
  Task<> move_to(Runs runs, uint32_t capacity);

  Device& device_;
  Layout layout_;
  uint64_t row_bytes_ = 0;  // over all buffers
  std::map<uint32_t, Buffer> buffers_;
  Runs runs_;
  uint32_t capacity_ = 0;
  uint32_t max_capacity_ = UINT32_MAX;
  uint32_t generation_ = 0;
};

}  // namespace weft::gpu
