#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace weft {

// An open POSIX file whose failures are thrown as one line. Native only.
class FileDescriptor {
 public:
  // `flags` are open(2)'s. Messages call the file `name`, or else by its path.
  FileDescriptor(const std::filesystem::path& path, int flags, const std::string& name = {});
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  int get() const { return descriptor_; }
  struct stat status() const;
  uint64_t size() const { return status().st_size; }
  void write(std::span<const std::byte> bytes) const;

  // Unless `succeeded`, throws "cannot <action> <name>" with the reason in errno.
  void check(bool succeeded, std::string_view action) const;

 private:
  std::string name_;
  int descriptor_;
};

}  // namespace weft
