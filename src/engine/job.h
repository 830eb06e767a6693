#pragma once

#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "engine/constraint.h"
#include "engine/request.h"

namespace weft {

// A request and its progress. Steps run ahead of the tokens that are read back, so under a constraint what the device
// samples is a draft: at the first token that is not allowed, the job goes back and ignores the steps in flight.
struct Job {
  Job(Request checked, uint32_t context, uint32_t vocabulary);

  Request request;            // less its prompt
  std::vector<Token> tokens;  // the prompt, then the reply
  uint32_t prompt_tokens;
  uint32_t most_tokens;                 // of both
  std::vector<double> arrival_seconds;  // of each token of the reply, since work on the request started
  std::vector<Logprobs> logprobs;       // likewise, if they were asked for
  uint32_t cached_tokens = 0;
  std::optional<Finish> finish;
  bool stopped_by_token = false;
  std::exception_ptr error;

  SequenceId sequence = 0;
  uint32_t position = 0;  // of its next row
  bool prefilled = false;
  double start_seconds = 0;

  std::optional<Constraint> constraint;
  uint32_t draft = 0;         // counts the times that it went back
  uint32_t draft_tokens = 0;  // accepted since
  bool miscounted = false;    // the device's penalties have counted other tokens than these

  bool over() const { return finish || error; }
  // The row at position p samples the token at p + 1.
  bool wants_step() const { return !over() && prefilled && position + 1 < most_tokens; }
  // Whether no token is on its way, so that the constraint can say what the next may be.
  bool caught_up() const { return position < tokens.size(); }
  std::span<const Token> prompt() const { return std::span(tokens).first(prompt_tokens); }
  std::span<const Token> reply() const { return std::span(tokens).subspan(prompt_tokens); }

  // Takes the next token that was sampled in the present draft.
  void receive(Token token, const Logprobs* of_token, double now_seconds);

 private:
  void append(Token token, double now_seconds);
  void go_back(size_t next_position);

  size_t retried_size_ = 0;  // so that a broken mask is an error and not a loop
};

}  // namespace weft
