#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <span>
#include <string>

namespace weft::validate {

// A headless Chromium with a profile of its own, showing one page. It ends with this object, or with the process.
class Chromium {
 public:
  // An empty `program` takes the first Chromium or Chrome on PATH.
  Chromium(const std::string& program, std::span<const std::string> flags, const std::string& url);
  Chromium(const Chromium&) = delete;
  Chromium& operator=(const Chromium&) = delete;
  ~Chromium() { close(); }

  // Throws, with its last words, if it has ended.
  void check_running();

 private:
  void start(const std::string& program, std::span<const std::string> flags);
  bool has_ended();
  void close();

  std::filesystem::path profile_;
  std::array<int, 2> channel_ = {-1, -1};  // ours and theirs
  pid_t process_ = 0;
};

}  // namespace weft::validate
