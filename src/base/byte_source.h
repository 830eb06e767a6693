#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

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

// A source whose bytes are all addressable.
class MappedSource : public ByteSource {
 public:
  uint64_t size() const final { return mapped().size(); }
  Task<> read(uint64_t offset, std::span<std::byte> out) const final;
};

std::shared_ptr<const ByteSource> memory_source(std::vector<std::byte> bytes);
// Copies `bytes`.
std::shared_ptr<const ByteSource> memory_source(std::span<const std::byte> bytes);

// A range of `source`, which it keeps alive.
std::shared_ptr<const ByteSource> slice(std::shared_ptr<const ByteSource> source, uint64_t offset, uint64_t size);

inline constexpr uint64_t kMaxTextBytes = uint64_t{128} << 20U;

// The whole of a source, byte for byte. One over kMaxTextBytes is refused by `name`.
Task<std::string> read_text(const ByteSource& source, std::string name);

}  // namespace weft
