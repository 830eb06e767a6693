#pragma once

#include <memory>
#include <optional>

#include "base/json.h"
#include "chat/request.h"

namespace weft::chat {

// Answers one request to OpenAI's API. It aborts when dropped.
class Completion {
 public:
  Completion(const Engine& engine, ApiRequest request);
  Completion(Completion&&) noexcept;
  ~Completion();

  // The next chunk of a stream, or else the whole reply; after the last, nothing. Throws `aborted` after `abort`.
  // Await one call before making the next, or dropping this.
  Task<std::optional<Json>> next();

  // The same without waiting, for a caller that runs `Engine::advance` itself: nothing may also mean nothing yet.
  std::optional<Json> take();
  bool done() const;

  // May be called while `next` is pending.
  void abort();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::chat
