#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "files/gguf.h"
#include "models/config.h"
#include "models/keys.h"

namespace weft {

// A GGUF file's hyperparameters, as a family reads them. It notes which were read, so that the rest can be refused.
class Header {
 public:
  Header(const Gguf& gguf, std::string_view architecture);

  // With a fallback, 0 stands for it too, as in llama.cpp.
  uint32_t count(keys::Count key, std::optional<uint32_t> fallback = {});
  // One count for all layers, or a list of counts or flags with one for each. Empty if the key is absent.
  std::vector<uint32_t> per_layer(keys::Count key);
  bool is_list(std::string_view key) const;
  // Accepts a key that does not change the answer.
  void ignore(std::string_view key) { use(key); }
  float real(keys::Real key, std::optional<float> fallback = {});
  bool flag(std::string_view key, bool fallback);
  std::string text(std::string_view key, std::string_view fallback);
  // Null if there is none.
  const StoredTensor* tensor(std::string_view name) const;

  std::vector<std::string> tensors_starting_with(std::string_view prefix) const;

  // What every family has: the sizes, and whether the head is tied. An MLP width or a number of key/value heads that is
  // `given` is not read.
  Config sizes(const Config& given = {});

  // Reports that the key's value is not implemented.
  [[noreturn]] void refuse(std::string_view key) const;
  // Refuses any of the architecture's keys that was not read and could change the answer.
  void refuse_unread() const;

 private:
  std::string use(std::string_view key);

  const Gguf& gguf_;
  std::string prefix_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace weft
