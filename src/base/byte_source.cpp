#include "base/byte_source.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace weft {
namespace {

void check_range(const ByteSource& source, uint64_t offset, uint64_t size) {
  if (offset > source.size() || size > source.size() - offset) {
    fail(ErrorKind::corrupt_file, "cannot read {} bytes at offset {} of {} bytes", size, offset, source.size());
  }
}

class MemorySource final : public MappedSource {
 public:
  explicit MemorySource(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}
  std::span<const std::byte> mapped() const override { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
};

class Slice final : public ByteSource {
 public:
  Slice(std::shared_ptr<const ByteSource> whole, uint64_t offset, uint64_t size)
      : whole_(std::move(whole)), offset_(offset), size_(size) {
    check_range(*whole_, offset, size);
  }

  uint64_t size() const override { return size_; }

  Task<> read(uint64_t offset, std::span<std::byte> out) const override {
    check_range(*this, offset, out.size());
    if (!out.empty()) co_await whole_->read(offset_ + offset, out);
  }

  std::span<const std::byte> mapped() const override {
    const auto bytes = whole_->mapped();
    return bytes.empty() ? bytes : bytes.subspan(offset_, size_);
  }

 private:
  std::shared_ptr<const ByteSource> whole_;
  uint64_t offset_;
  uint64_t size_;
};

}  // namespace

Task<> MappedSource::read(uint64_t offset, std::span<std::byte> out) const {
  check_range(*this, offset, out.size());
  std::ranges::copy(mapped().subspan(offset, out.size()), out.begin());
  co_return;
}

std::shared_ptr<const ByteSource> memory_source(std::vector<std::byte> bytes) {
  return std::make_shared<MemorySource>(std::move(bytes));
}

std::shared_ptr<const ByteSource> memory_source(std::span<const std::byte> bytes) {
  return memory_source(std::vector(bytes.begin(), bytes.end()));
}

std::shared_ptr<const ByteSource> slice(std::shared_ptr<const ByteSource> source, uint64_t offset, uint64_t size) {
  return std::make_shared<Slice>(std::move(source), offset, size);
}

Task<std::string> read_text(const ByteSource& source, std::string name) {
  if (source.size() > kMaxTextBytes) {
    fail(ErrorKind::unsupported, "{} is larger than the limit of {} MiB", name, kMaxTextBytes >> 20U);
  }
  std::string text(source.size(), '\0');
  if (!text.empty()) co_await source.read(0, std::as_writable_bytes(std::span(text)));
  co_return text;
}

}  // namespace weft
