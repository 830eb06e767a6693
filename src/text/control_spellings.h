#pragma once

#include <bitset>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/vocabulary.h"

namespace weft {

// Digits that no input can guess, and no occurrence of which overlaps another. Unlike any other marker, they pass
// unchanged through a template's `tojson`, `trim` and `upper`.
std::string random_digits();

// Finds the places where a text spells a control token.
class ControlSpellings {
 public:
  explicit ControlSpellings(const Vocabulary& vocabulary);

  // Puts `marker` inside each spelling in the strings and keys of `value`, and inside each that a string's end cuts
  // short, which a template might complete with the next string. Returns whether there was any.
  bool spoil(Json& value, std::string_view marker) const;

  // Puts `prefix` before each spelling.
  std::string announce(std::string_view text, std::string_view prefix) const;

 private:
  bool spoil(std::string& text, std::string_view marker) const;
  size_t longest_match(std::string_view text) const;
  bool starts_a_spelling(std::string_view text) const;

  std::set<std::string, std::less<>> spellings_;
  std::set<size_t, std::greater<>> lengths_;
  std::bitset<256> first_bytes_;
};

}  // namespace weft
