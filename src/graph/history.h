#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <vector>

#include "graph/backend.h"
#include "graph/graph.h"

namespace weft {

// What a back end still knows of each sequence's past. Sliding windows keep their keys and values in a ring. Recurrent
// ops keep a few copies of their state, each as it was before some position: the next one, the one before the last
// step, two recent multiples of 16, a bookmark, and where a long replay last ended.
class History {
 public:
  static constexpr uint32_t kMostStepRows = 512;
  static constexpr uint32_t kCopies = 6;
  static constexpr uint32_t kNoCopy = std::numeric_limits<uint32_t>::max();

  // Which copies of the state a row uses. No step stores to a copy that it loads.
  struct Access {
    uint32_t run_start;  // the index of the sequence's first row in the step
    uint32_t load;       // before that row; kNoCopy for zeros
    uint32_t store;      // after this row; or kNoCopy
  };

  explicit History(const Graph& graph);

  // The positions in a ring, a multiple of 256. Position p is at p % ring(). 0 if the graph has no windows.
  uint32_t ring() const { return ring_; }

  // As in Backend.
  uint32_t rewind(SequenceId sequence, uint32_t position);
  void bookmark(SequenceId sequence, uint32_t position) { pasts_[sequence].bookmark = position; }
  void release(SequenceId sequence) { pasts_.erase(sequence); }

  // Records a step of at most kMostStepRows rows, and returns an entry for each, valid until the next call.
  std::span<const Access> advance(std::span<const Row> rows);

 private:
  struct Past {
    uint32_t oldest = 0;                     // the first position that the ring holds
    std::array<uint32_t, kCopies> copies{};  // the position that each comes before; 0 if it is unused
    uint32_t bookmark = 0;
    uint32_t fork = 0;
  };

  uint32_t resumable(const Past& past, uint32_t position) const;
  void place_copies(Past& past, uint32_t start, std::span<Access> run) const;

  uint32_t window_ = 0;  // the largest
  uint32_t ring_ = 0;
  bool recurrent_ = false;
  std::map<SequenceId, Past> pasts_;
  std::vector<Access> accesses_;
};

}  // namespace weft
