#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/byte_source.h"

namespace weft {

// Bytes that are worked out on demand, in whole rows.
class RowSource : public ByteSource {
 public:
  RowSource(uint64_t rows, size_t row_bytes) : rows_(rows), row_bytes_(row_bytes) {}

  uint64_t size() const final { return rows_ * row_bytes_; }
  Task<> read(uint64_t offset, std::span<std::byte> out) const final;

 protected:
  uint64_t rows() const { return rows_; }
  size_t row_bytes() const { return row_bytes_; }

 private:
  virtual Task<> read_rows(uint64_t first_row, std::span<std::byte> out) const = 0;

  uint64_t rows_;
  size_t row_bytes_;
};

}  // namespace weft
