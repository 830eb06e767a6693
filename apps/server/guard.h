#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::server {

// What becomes OpenAI's error object.
struct Refusal {
  int status;
  std::string code;
  std::string message;
  std::string parameter;
};

// Decides who may use the server. Any page in the user's browser can send requests to loopback, either as itself, which
// shows in Origin, or by pointing its own name there, which shows in Host.
class Guard {
 public:
  // Throws if the server would be open to other machines with no key, or if an origin is malformed.
  Guard(std::string_view listen_host, std::string api_key, std::vector<std::string> origins);

  // These take the headers' values, which are empty if absent.
  std::optional<Refusal> check_source(std::string_view host, std::string_view origin) const;
  std::optional<Refusal> check_key(std::string_view authorization) const;

 private:
  std::string api_key_;
  std::vector<std::string> origins_;
};

}  // namespace weft::server
