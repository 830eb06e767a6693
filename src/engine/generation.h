#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"
#include "text/tokenizer.h"

namespace weft {

class Scheduler;

struct Piece {
  std::vector<Token> tokens;
  std::vector<Logprobs> logprobs;  // if asked for, of each token but a stop token
  std::string text;                // valid UTF-8, without stop tokens and stop strings; empty with no tokenizer
  std::optional<Finish> finish;    // set on the last piece
};

// One request in progress. Work is done inside `next`, for all the engine's requests at once, so nothing runs far
// ahead of its reader. It keeps the engine's memory alive, and aborts when dropped.
class Generation {
 public:
  Generation(std::shared_ptr<Scheduler> scheduler, const std::optional<Tokenizer>& tokenizer, Request request);
  Generation(Generation&&) noexcept;
  ~Generation();

  // What has arrived since the last call, waiting if nothing has. A piece may be empty, which lets the caller look for
  // an interrupt during a long prompt. Await one call before making the next, or dropping this.
  Task<Piece> next();
  // The same without waiting, for a caller that runs `Engine::advance` itself.
  Piece take();

  // Makes a pending or later `next` finish with `aborted`. Other requests go on.
  void abort();

  const Usage& usage() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
