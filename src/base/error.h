#pragma once

#include <cstdint>
#include <format>
#include <stdexcept>
#include <string>
#include <string_view>

namespace weft {

enum class ErrorKind : uint8_t {
  invalid_input,     // a bad argument or request
  corrupt_file,      // truncated, malformed or inconsistent
  unsupported,       // well formed, but uses something Weft does not implement
  context_overflow,  // more tokens than the context holds
  out_of_memory,     // does not fit the device
  device,            // no adapter, a lost device, a kernel that fails its check
  numeric,           // the model produced values that are not finite
  io,                // a file or download failed
  aborted,
};

std::string_view name(ErrorKind kind);

// The one exception Weft throws. Its message is a single line that names the cause.
class Error : public std::runtime_error {
 public:
  // Messages quote files and servers, so control characters become spaces and a huge one loses its middle.
  Error(ErrorKind kind, const std::string& message);
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// Out of line, so that callers do not each instantiate the formatter.
std::string format_message(std::string_view pattern, std::format_args arguments);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, std::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(kind, format_message(pattern.get(), std::make_format_args(arguments...)));
}

}  // namespace weft
