#pragma once

#include <format>
#include <string>

#include "base/error.h"

namespace weft {

// std::format, without the seconds that each file using it spends compiling the formatter.
template <class... Args>
std::string formatted(std::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_message(pattern.get(), std::make_format_args(arguments...));
}

}  // namespace weft
