#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/file_descriptor.h"

namespace weft {
namespace {

class MappedFile final : public MappedSource {
 public:
  explicit MappedFile(const std::filesystem::path& path) {
    const FileDescriptor file(path, O_RDONLY | O_NONBLOCK);  // opening a pipe would wait for a writer
    if (!S_ISREG(file.status().st_mode)) fail(ErrorKind::io, "{} is not a regular file", path.string());
    const size_t size = file.size();
    if (size == 0) return;
    void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    file.check(address != MAP_FAILED, "map");
    bytes_ = {static_cast<std::byte*>(address), size};
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() override {
    if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
  }

  std::span<const std::byte> mapped() const override { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace

std::shared_ptr<const ByteSource> map_file(const std::filesystem::path& path) {
  return std::make_shared<MappedFile>(path);
}

}  // namespace weft
