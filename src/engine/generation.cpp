#include "engine/generation.h"

#include "base/error.h"
#include "engine/scheduler.h"
#include "engine/stop_strings.h"
#include "text/text_decoder.h"

namespace weft {

struct Generation::State {
  std::shared_ptr<Scheduler> scheduler;
  StopStrings stops;
  std::optional<TextDecoder> decoder;
  std::shared_ptr<Job> job;
  Usage usage;
  std::optional<Finish> finish;

  bool has_unread() const { return usage.completion_tokens < job->reply().size(); }

  void read_token(Piece& piece) {
    const size_t index = usage.completion_tokens++;
    const Token token = job->reply()[index];
    usage.prefill_seconds = job->arrival_seconds.front();
    usage.decode_seconds = job->arrival_seconds[index] - usage.prefill_seconds;
    piece.tokens.push_back(token);
    if (job->stopped_by_token && !has_unread()) return;
    if (index < job->logprobs.size()) piece.logprobs.push_back(job->logprobs[index]);
    if (decoder) piece.text += stops.push(decoder->push(token));
  }

  void end(Finish reason) {
    if (!finish) finish = reason;
    if (!job->over()) job->finish = Finish::aborted;
  }
};

Generation::Generation(std::shared_ptr<Scheduler> scheduler, const std::optional<Tokenizer>& tokenizer, Request request)
    : state_(std::make_unique<State>(State{std::move(scheduler), StopStrings(request.stop_strings)})) {
  if (tokenizer) {
    state_->decoder.emplace(
        *tokenizer, DecodeOptions{.starts_text = request.starts_text, .shown_controls = request.shown_controls});
  } else if (!request.stop_strings.empty()) {
    fail(ErrorKind::invalid_input, "stop strings need a tokenizer, and the model has none");
  }
  state_->usage.prompt_tokens = static_cast<uint32_t>(request.prompt.size());
  state_->job = state_->scheduler->add(std::move(request));
}

Generation::Generation(Generation&&) noexcept = default;

Generation::~Generation() {
  if (state_) abort();
}

Task<Piece> Generation::next() {
  if (!state_->job->over() && !state_->has_unread()) co_await state_->scheduler->advance();
  co_return take();
}

Piece Generation::take() {
  State& state = *state_;
  const Job& job = *state.job;
  if (state.finish) return {.finish = state.finish};
  if (job.error && !state.has_unread()) std::rethrow_exception(job.error);

  Piece piece;
  state.usage.cached_tokens = job.cached_tokens;
  while (state.has_unread() && !state.stops.found()) state.read_token(piece);
  if (job.finish && state.decoder) {
    piece.text += state.stops.push(state.decoder->finish());
    piece.text += state.stops.finish();
  }
  if (state.stops.found()) state.end(Finish::stop);
  if (job.finish) state.end(*job.finish);
  piece.finish = state.finish;
  return piece;
}

void Generation::abort() { state_->end(Finish::aborted); }

const Usage& Generation::usage() const { return state_->usage; }

}  // namespace weft
