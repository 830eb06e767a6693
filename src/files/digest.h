#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace weft {

// A hash of the bytes added to it. WebAssembly has only SHA-256.
class Digest {
 public:
  enum class Algorithm : uint8_t { sha256, sha1 };

  explicit Digest(Algorithm algorithm = Algorithm::sha256);

  Digest& add(std::span<const std::byte> bytes);
  Digest& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  // Ends the hash. The digits are lower case.
  std::string hex();

 private:
  struct State;
  std::unique_ptr<State, void (*)(State*)> state_;
};

// Of the bytes of a vector, span or string.
template <class Values>
std::string sha256(const Values& values) {
  return Digest().add(std::as_bytes(std::span(values))).hex();
}

}  // namespace weft
