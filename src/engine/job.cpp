#include "engine/job.h"

#include <algorithm>

#include "base/error.h"

namespace weft {

Job::Job(Request checked, uint32_t context, uint32_t vocabulary)
    : request(std::move(checked)),
      tokens(std::move(request.prompt)),
      prompt_tokens(static_cast<uint32_t>(tokens.size())),
      most_tokens(prompt_tokens + std::min(request.max_tokens.value_or(context), context - prompt_tokens)) {
  if (most_tokens == prompt_tokens) finish = Finish::length;
  if (request.grammar) constraint.emplace(*request.grammar, request.stop_tokens, vocabulary);
  request.sampling.constrained = constraint.has_value();
}

void Job::receive(Token token, const Logprobs* of_token, double now_seconds) {
  const bool accepted = !constraint || constraint->accept(token);
  if (accepted) {
    append(token, now_seconds);
    if (of_token) logprobs.push_back(*of_token);
    ++draft_tokens;
  }
  if (!constraint || over()) return;

  // Forced tokens run as one step, which beats waiting for as many drafts. But they would have no log-probabilities.
  const size_t in_flight = position + 1 - tokens.size();
  const size_t forced = of_token ? 0 : constraint->forced().size();
  if (forced > 0 && (!accepted || forced >= in_flight)) {
    go_back(std::min<size_t>(position, tokens.size()));
    while (!over() && !constraint->forced().empty()) {
      const Token next = constraint->forced().front();
      if (!constraint->accept(next)) fail(ErrorKind::invalid_input, "the model's tokens cannot spell the grammar");
      append(next, now_seconds);
    }
  } else if (!accepted) {
    if (tokens.size() == retried_size_) fail(ErrorKind::device, "the device sampled a token that was masked");
    retried_size_ = tokens.size();
    go_back(tokens.size() - 1);
  }
}

void Job::append(Token token, double now_seconds) {
  tokens.push_back(token);
  arrival_seconds.push_back(now_seconds - start_seconds);
  stopped_by_token = std::ranges::count(request.stop_tokens, token) > 0;
  if (stopped_by_token || (constraint && constraint->ended())) {
    finish = Finish::stop;
  } else if (tokens.size() == most_tokens) {
    finish = Finish::length;
  }
}

void Job::go_back(size_t next_position) {
  position = static_cast<uint32_t>(next_position);
  ++draft;
  draft_tokens = 0;
  miscounted = request.sampling.penalized();
}

}  // namespace weft
