#pragma once

#include <string>

#include "chat/completion.h"

namespace weft::chat {

struct ApiRequest {
  Request generation;
  std::string model;  // as the reply names it
  bool stream = false;
  bool stream_usage = false;
};

// Throws `invalid_input` for a malformed parameter and `unsupported` for one that would have to be ignored.
ApiRequest parse_request(const Engine& engine, Endpoint endpoint, const Json& body);

}  // namespace weft::chat
