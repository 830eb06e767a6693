#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft {

struct Utf8Character {
  enum class Form : uint8_t { whole, cut_off, invalid };

  Form form;
  size_t bytes;  // unless whole, those that one U+FFFD replaces
  char32_t code_point;
};

// `text` is not empty.
Utf8Character first_character(std::string_view text);

// The offset of the first byte that is not part of a whole character, or npos.
size_t find_invalid_utf8(std::string_view text);

inline bool is_continuation_byte(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80; }

}  // namespace weft
