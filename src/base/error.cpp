#include "base/error.h"

#include <algorithm>
#include <array>

namespace weft {
namespace {

std::string one_line(std::string text) {
  constexpr size_t kKeptBytes = 1000;  // at each end
  if (text.size() > 2 * kKeptBytes) {
    const auto character_start = [&](size_t at) {
      while (at < text.size() && (text[at] & 0xc0) == 0x80) ++at;
      return at;
    };
    const size_t cut = character_start(kKeptBytes);
    text.replace(cut, character_start(text.size() - kKeptBytes) - cut, "...");
  }
  std::ranges::replace_if(text, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, ' ');
  return text;
}

}  // namespace

Error::Error(ErrorKind kind, const std::string& message) : std::runtime_error(one_line(message)), kind_(kind) {}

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
