#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/json.h"
#include "engine/engine.h"

namespace weft::chat {

enum class Endpoint : uint8_t { completions, chat_completions };

// Answers one request to OpenAI's API. It aborts when dropped.
class Completion {
 public:
  // Throws if the request is malformed, does not fit the context, or asks for something that is not supported.
  Completion(const Engine& engine, Endpoint endpoint, const Json& request);
  Completion(Completion&&) noexcept;
  ~Completion();

  // Whether the request asked for `stream`.
  bool streams() const;

  // The next chunk of a stream, or else the whole reply; after the last, nothing. Throws `aborted` after `abort`.
  // Await one call before making the next, or dropping this.
  Task<std::optional<Json>> next();

  // May be called while `next` is pending.
  void abort();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::chat
