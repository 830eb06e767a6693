#include "text/control_spellings.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "text/utf8.h"

namespace weft {

std::string random_digits() {
  std::random_device random;
  std::string digits = "9";
  while (digits.size() < 24) digits += static_cast<char>('0' + (random() % 9));
  return digits;
}

ControlSpellings::ControlSpellings(const Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.texts.size(); ++token) {
    const std::string& text = vocabulary.texts[token];
    if (!is_control(vocabulary.types[token]) || text.empty() || find_invalid_utf8(text) != std::string::npos) continue;
    spellings_.insert(text);
    lengths_.insert(text.size());
    first_bytes_.set(static_cast<uint8_t>(text[0]));
  }
}

size_t ControlSpellings::longest_match(std::string_view text) const {
  if (!first_bytes_[static_cast<uint8_t>(text[0])]) return 0;
  for (const size_t length : lengths_) {
    if (length <= text.size() && spellings_.contains(text.substr(0, length))) return length;
  }
  return 0;
}

bool ControlSpellings::starts_a_spelling(std::string_view text) const {
  const auto next = spellings_.lower_bound(text);
  return next != spellings_.end() && next->starts_with(text);
}

bool ControlSpellings::spoil(std::string& text, std::string_view marker) const {
  // A template may trim the string first. Taking all that is not ASCII for white space only spoils a little more.
  const auto is_visible = [](char c) { return static_cast<signed char>(c) > ' '; };
  const size_t trimmed_end = text.rend() - std::find_if(text.rbegin(), text.rend(), is_visible);

  std::string spoiled;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    const size_t bytes = first_character(rest).bytes;
    spoiled.append(rest, 0, bytes);
    if (first_bytes_[static_cast<uint8_t>(rest[0])] &&
        (longest_match(rest) > 0 || starts_a_spelling(rest.substr(0, std::max(trimmed_end, at + bytes) - at)))) {
      spoiled += marker;
    }
    at += bytes;
  }
  text.swap(spoiled);
  return text.size() != spoiled.size();
}

bool ControlSpellings::spoil(Json& value, std::string_view marker) const {
  if (value.is_string()) return spoil(value.get_ref<std::string&>(), marker);
  bool found = false;
  if (value.is_array()) {
    for (Json& item : value) found |= spoil(item, marker);
  } else if (value.is_object()) {
    Json::object_t members;
    members.reserve(value.size());
    for (auto& [key, item] : value.get_ref<Json::object_t&>()) {
      std::string name = key;
      found |= spoil(name, marker);
      found |= spoil(item, marker);
      members.emplace_back(std::move(name), std::move(item));  // `emplace` would search all the keys
    }
    value = std::move(members);
  }
  return found;
}

std::string ControlSpellings::announce(std::string_view text, std::string_view prefix) const {
  std::string announced;
  while (!text.empty()) {
    const size_t length = longest_match(text);
    if (length > 0) announced += prefix;
    const size_t step = std::max<size_t>(length, 1);
    announced.append(text, 0, step);
    text.remove_prefix(step);
  }
  return announced;
}

}  // namespace weft
