#include "files/tensor_extent.h"

#include <algorithm>

#include "base/error.h"

namespace weft {

uint64_t tensor_bytes(TensorType type, std::span<const uint64_t> shape, std::string_view subject) {
  constexpr uint64_t kMaxValues = uint64_t{1} << 48U;
  // Zeros are left out, so that an empty tensor cannot hide dimensions whose product overflows.
  uint64_t values = 1;
  bool empty = false;
  for (const uint64_t length : shape) {
    if (length > kMaxValues / values) fail(ErrorKind::corrupt_file, "{} has an impossibly large shape", subject);
    values *= std::max<uint64_t>(length, 1);
    empty = empty || length == 0;
  }
  const Format& format = format_of(type);
  const uint64_t row = shape.empty() ? 1 : shape.back();
  if (row % format.block_values != 0) {
    fail(ErrorKind::corrupt_file, "{} has rows of {} values, but {} needs a multiple of {}", subject, row, format.name,
         format.block_values);
  }
  return empty ? 0 : format.bytes(values);
}

void check_extents(std::vector<TensorExtent> extents, uint64_t data_bytes, std::string_view file) {
  std::ranges::sort(extents, {}, &TensorExtent::offset);
  uint64_t end = 0;
  for (const auto& [name, offset, size] : extents) {
    if (offset > data_bytes || size > data_bytes - offset) {
      fail(ErrorKind::corrupt_file, "{} is truncated: tensor {} passes the end of the file", file, name);
    }
    if (size == 0) continue;
    if (offset < end) fail(ErrorKind::corrupt_file, "{} is corrupt: tensor {} overlaps another", file, name);
    end = offset + size;
  }
}

void fail_wrong_format(std::string_view file, std::string_view start, std::string_view format) {
  std::string_view reason;
  if (start.empty()) reason = ": it is empty";
  if (start.starts_with("version ")) reason = ": it is a Git LFS pointer; fetch the file with `git lfs pull`";
  if (start.starts_with("<!") || start.starts_with("<html")) reason = ": it is a web page";
  fail(ErrorKind::corrupt_file, "{} is not a {} file{}", file, format, reason);
}

}  // namespace weft
