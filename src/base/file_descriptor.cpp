#include "base/file_descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace weft {

FileDescriptor::FileDescriptor(const std::filesystem::path& path, int flags, const std::string& name)
    : name_(name.empty() ? path.string() : name), descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  check(descriptor_ >= 0, (flags & O_CREAT) != 0 ? "write" : "open");
}

FileDescriptor::~FileDescriptor() { ::close(descriptor_); }

struct stat FileDescriptor::status() const {
  struct stat status{};
  check(::fstat(descriptor_, &status) == 0, "inspect");
  return status;
}

void FileDescriptor::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    check(written > 0, "write");
    bytes = bytes.subspan(written);
  }
}

void FileDescriptor::check(bool succeeded, std::string_view action) const {
  if (!succeeded) fail(ErrorKind::io, "cannot {} {}: {}", action, name_, std::generic_category().message(errno));
}

}  // namespace weft
