#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/task.h"

namespace weft {

// Random access to bytes that may be too many to hold in memory: a file, a download, a view of another source.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual uint64_t size() const = 0;
  // Fills `out`, or throws.
  virtual Task<> read(uint64_t offset, std::span<std::byte> out) const = 0;
  // All the bytes if they are addressable in place, as in a mapped file; otherwise empty.
  virtual std::span<const std::byte> mapped() const { return {}; }
};

}  // namespace weft
