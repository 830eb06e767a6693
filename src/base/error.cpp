#include "base/error.h"

#include <array>

namespace weft {

std::string_view name(ErrorKind kind) {
  static constexpr std::array names = {"invalid_input", "corrupt_file", "unsupported", "context_overflow",
                                       "out_of_memory", "device",       "numeric",     "io",
                                       "aborted"};
  return names.at(static_cast<size_t>(kind));
}

std::string format_message(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

}  // namespace weft
