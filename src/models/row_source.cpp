#include "models/row_source.h"

#include <algorithm>
#include <vector>

#include "base/error.h"

namespace weft {

Task<> RowSource::read(uint64_t offset, std::span<std::byte> out) const {
  if (offset > size() || out.size() > size() - offset) fail(ErrorKind::invalid_input, "read past the end of a tensor");
  while (!out.empty()) {
    const auto skipped_bytes = static_cast<size_t>(offset % row_bytes_);
    size_t bytes = out.size() / row_bytes_ * row_bytes_;
    if (skipped_bytes == 0 && bytes > 0) {
      co_await read_rows(offset / row_bytes_, out.first(bytes));
    } else {
      std::vector<std::byte> row(row_bytes_);
      co_await read_rows(offset / row_bytes_, row);
      bytes = std::min(out.size(), row_bytes_ - skipped_bytes);
      std::copy_n(row.data() + skipped_bytes, bytes, out.data());
    }
    offset += bytes;
    out = out.subspan(bytes);
  }
}

}  // namespace weft
