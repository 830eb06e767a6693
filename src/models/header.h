#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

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
  float real(keys::Real key, std::optional<float> fallback = {});
  bool flag(std::string_view key, bool fallback);
  std::string text(std::string_view key, std::string_view fallback);
  // Null if there is none.
  const StoredTensor* tensor(std::string_view name) const;

  // What every family has: the sizes, and whether the head is tied.
  Config sizes();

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
