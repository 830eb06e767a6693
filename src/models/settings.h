#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "files/folder.h"

namespace weft {

// An object in a checkpoint's JSON, such as config.json. A null counts as absent. A value of the wrong type or out of
// range, or one that is absent and has no fallback, is refused by name.
class Settings {
 public:
  // Empty if the file is absent.
  static Task<std::optional<Settings>> read(const Folder& folder, std::string file);

  bool has(std::string_view key) const { return find(key) != nullptr; }
  bool mentions(std::string_view key) const;  // even as null

  bool flag(std::string_view key, bool fallback) const;
  int64_t integer(std::string_view key, int64_t least, int64_t most, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view key, double least, double most, std::optional<double> fallback = {}) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  std::vector<uint32_t> token_ids(std::string_view key) const;  // one id, a list or none
  // These are empty if the key is absent, and otherwise have `size` items.
  std::vector<float> numbers(std::string_view key, size_t size) const;
  // For each text in a list, its index among `names`.
  std::vector<uint32_t> choices(std::string_view key, size_t size, std::initializer_list<std::string_view> names) const;
  std::vector<std::string> keys() const;
  size_t list_size(std::string_view key) const;
  Settings object(std::string_view key) const;  // empty if absent

  // Reports that the key's value is not implemented.
  [[noreturn]] void refuse(std::string_view key) const;
  // Refuses each of these unless it is absent, false, zero or empty.
  void require_off(std::initializer_list<std::string_view> keys) const;
  // Refuses any other value. The first is the default.
  void require_one_of(std::string_view key, std::initializer_list<std::string_view> choices) const;

 private:
  Settings(std::shared_ptr<const Json> object, std::string place);
  const Json* find(std::string_view key) const;
  [[noreturn]] void malformed(std::string_view key, std::string_view expected) const;

  std::shared_ptr<const Json> object_;
  std::string place_;  // goes before a key in messages
};

}  // namespace weft
