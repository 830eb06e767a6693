#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace weft {

struct MetadataArray;

// GGUF's value types, each at the index of its type id.
template <template <class> class Of>
using MetadataVariant =
    std::variant<Of<uint8_t>, Of<int8_t>, Of<uint16_t>, Of<int16_t>, Of<uint32_t>, Of<int32_t>, Of<float>, Of<bool>,
                 Of<std::string>, Of<MetadataArray>, Of<uint64_t>, Of<int64_t>, Of<double>>;

struct MetadataArray {
  template <class T>
  using Items = std::vector<T>;

  MetadataVariant<Items> items;
  bool operator==(const MetadataArray&) const = default;
};

using MetadataValue = MetadataVariant<std::type_identity_t>;

// A GGUF file's keys and values, in their order.
//
// The getters take T = int32_t, uint32_t, int64_t, uint64_t, float, double, bool or std::string, or a std::vector of
// one. A number converts if it is in range (a float never becomes an integer); anything else throws, naming the key.
class Metadata {
 public:
  using Entry = std::pair<std::string, MetadataValue>;

  // The value's C++ type is the type stored: llama.cpp wants uint32_t for counts and float for reals.
  void set(std::string_view key, MetadataValue value);
  template <class T>
  void set(std::string_view key, std::vector<T> items) {
    set(key, MetadataValue(MetadataArray{std::move(items)}));
  }
  void erase(std::string_view key);

  // Null if the key is absent.
  const MetadataValue* value(std::string_view key) const;
  bool contains(std::string_view key) const { return value(key) != nullptr; }

  template <class T>
  T get(std::string_view key) const;
  template <class T>
  T get(std::string_view key, std::type_identity_t<T> fallback) const {
    return contains(key) ? get<T>(key) : std::move(fallback);
  }
  template <class T>
  std::optional<T> find(std::string_view key) const {
    return contains(key) ? std::optional(get<T>(key)) : std::nullopt;
  }

  const std::vector<Entry>& entries() const { return entries_; }
  bool operator==(const Metadata& other) const { return entries_ == other.entries_; }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> positions_;
};

}  // namespace weft
