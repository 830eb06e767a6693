#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

#include "attention/view.h"

namespace weft::attention {

// The bytes behind the views of a problem that runs from the host. Inputs are borrowed and the other slots owned.
class HostMemory {
 public:
  void borrow(Slot input, const std::byte* bytes) { borrowed_[input] = bytes; }
  std::vector<std::byte>& owned(Slot slot) { return owned_[slot]; }

  const std::byte* data(Slot slot) const { return slot < kInputs ? borrowed_[slot] : owned_[slot].data(); }

  // Between views of one shape and type.
  void copy(const View& from, const View& to) {
    const size_t element_bytes = bytes_of(from.type);
    const auto [batches, heads, positions, columns] = to.shape;
    if (to.count() == 0) return;
    for (uint64_t row = 0; row < batches * heads * positions; ++row) {
      const uint64_t batch = row / positions / heads, head = row / positions % heads, position = row % positions;
      const std::byte* source = data(from.slot) + from.row_byte(batch, head, position);
      std::byte* destination = owned_[to.slot].data() + to.row_byte(batch, head, position);
      if (from.strides[kColumn] == 1) {
        std::memcpy(destination, source, columns * element_bytes);
      } else {
        for (size_t i = 0; i < columns; ++i) std::memcpy(destination + i * element_bytes, source, element_bytes);
      }
    }
  }

 private:
  std::array<const std::byte*, kInputs> borrowed_{};
  std::array<std::vector<std::byte>, kSlotNames.size()> owned_;
};

}  // namespace weft::attention
