#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "chat/reply_format.h"
#include "engine/engine.h"

namespace weft::chat {

enum class Endpoint : uint8_t { completions, chat_completions };

struct ApiRequest {
  Endpoint endpoint;
  std::vector<std::vector<Token>> prompts;
  uint32_t n = 1;      // choices for each prompt
  Request generation;  // what they share, which is all but the prompt and the seed
  ReplyFormat format;
  bool stream = false;
  bool stream_usage = false;

  bool is_chat() const { return endpoint == Endpoint::chat_completions; }
  uint32_t choices() const { return static_cast<uint32_t>(prompts.size()) * n; }
};

// Does all that needs no device, so it suits any thread. Throws `invalid_input` for a malformed parameter,
// `unsupported` for one that would have to be ignored, and `context_overflow`.
ApiRequest parse_request(const Engine& engine, Endpoint endpoint, const Json& body);

}  // namespace weft::chat
