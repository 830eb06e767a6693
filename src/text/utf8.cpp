#include "text/utf8.h"

namespace weft {

Utf8Character first_character(std::string_view text) {
  using enum Utf8Character::Form;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {whole, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 1};

  const size_t bytes = 2 + size_t{lead >= 0xE0} + size_t{lead >= 0xF0};
  char32_t code_point = lead & (0x7FU >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    if (i == text.size()) return {cut_off, i};
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool overlong = (lead == 0xE0 && byte < 0xA0) || (lead == 0xF0 && byte < 0x90);
    const bool surrogate_or_too_high = (lead == 0xED && byte > 0x9F) || (lead == 0xF4 && byte > 0x8F);
    if (!is_continuation_byte(text[i]) || (i == 1 && (overlong || surrogate_or_too_high))) return {invalid, i};
    code_point = code_point << 6U | (byte & 0x3FU);
  }
  return {whole, bytes, code_point};
}

size_t find_invalid_utf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    const Utf8Character character = first_character(text.substr(offset));
    if (character.form != Utf8Character::Form::whole) return offset;
    offset += character.bytes;
  }
  return std::string_view::npos;
}

}  // namespace weft
