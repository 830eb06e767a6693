#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Finds a string's position in a list, which must outlive the index. Of equal strings, it finds the last. One flat
// table fills several times faster than std::unordered_map, and every model waits for that before its first token.
class StringIndex {
 public:
  explicit StringIndex(std::span<const std::string> strings)
      : strings_(strings), slots_(std::bit_ceil((2 * strings.size()) + 1)) {
    for (uint32_t position = 0; position < strings.size(); ++position) {
      const uint32_t hash = hash_of(strings[position]);
      slots_[slot_of(strings[position], hash)] = {hash, position};
    }
  }

  std::optional<uint32_t> find(std::string_view text) const {
    const uint32_t position = slots_[slot_of(text, hash_of(text))].position;
    return position == kEmpty ? std::nullopt : std::optional(position);
  }

 private:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  struct Slot {
    uint32_t hash = 0;
    uint32_t position = kEmpty;
  };

  static uint32_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

  size_t slot_of(std::string_view text, uint32_t hash) const {
    for (size_t probe = hash;; ++probe) {
      const size_t at = probe & (slots_.size() - 1);
      const Slot& slot = slots_[at];
      if (slot.position == kEmpty || (slot.hash == hash && strings_[slot.position] == text)) return at;
    }
  }

  std::span<const std::string> strings_;
  std::vector<Slot> slots_;
};

}  // namespace weft
