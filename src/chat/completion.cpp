#include "chat/completion.h"

#include <algorithm>
#include <ctime>
#include <deque>
#include <nlohmann/json.hpp>

#include "chat/choice.h"

namespace weft::chat {

struct Completion::State {
  Engine engine;
  ApiRequest request;
  std::string id = (request.is_chat() ? "chatcmpl-" : "cmpl-") + random_id(24);
  int64_t created = std::time(nullptr);
  std::vector<Choice> choices;
  Json whole_choices = Json::array();
  std::deque<Json> ready;
  bool finished = false;

  Json envelope(Json some_choices) const {
    const char* chat_object = request.stream ? "chat.completion.chunk" : "chat.completion";
    Json reply = {{"id", id},
                  {"object", request.is_chat() ? chat_object : "text_completion"},
                  {"created", created},
                  {"model", engine.info().model},
                  {"choices", std::move(some_choices)}};
    if (request.stream_usage) reply["usage"] = nullptr;
    return reply;
  }

  // A prompt counts once however many choices it has. Times are those of the first choice.
  void add_usage(Json& reply) {
    Usage sum;
    for (size_t i = 0; i < choices.size(); ++i) {
      const Usage& usage = choices[i].generation().usage();
      sum.completion_tokens += usage.completion_tokens;
      if (i % request.n != 0) continue;
      sum.prompt_tokens += usage.prompt_tokens;
      sum.cached_tokens += usage.cached_tokens;
    }
    reply["usage"] = {{"prompt_tokens", sum.prompt_tokens},
                      {"completion_tokens", sum.completion_tokens},
                      {"total_tokens", sum.prompt_tokens + sum.completion_tokens},
                      {"prompt_tokens_details", {{"cached_tokens", sum.cached_tokens}}}};
    const Usage& first = choices.front().generation().usage();
    reply["timings"] = {{"prefill_ms", first.prefill_seconds * 1e3},
                        {"decode_ms", first.decode_seconds * 1e3},
                        {"prefill_tokens_per_s", first.prefill_tokens_per_s()},
                        {"decode_tokens_per_s", first.decode_tokens_per_s()}};
  }

  void collect() {
    for (size_t i = 0; i < choices.size(); ++i) {
      for (Json& part : choices[i].take()) {
        if (request.stream) {
          ready.push_back(envelope(Json::array({std::move(part)})));
        } else {
          whole_choices[i] = std::move(part);
        }
      }
    }
    finished = std::ranges::all_of(choices, &Choice::finished);
    if (finished && (!request.stream || request.stream_usage))
      add_usage(ready.emplace_back(envelope(std::move(whole_choices))));
  }
};

Completion::Completion(const Engine& engine, ApiRequest request)
    : state_(std::make_unique<State>(State{engine, std::move(request)})) {
  state_->choices.reserve(state_->request.choices());
  for (uint32_t i = 0; i < state_->request.choices(); ++i) state_->choices.emplace_back(engine, state_->request, i);
}

Completion::Completion(Completion&&) noexcept = default;
Completion::~Completion() = default;

void Completion::abort() {
  for (Choice& choice : state_->choices) choice.generation().abort();
  if (!state_->finished) state_->ready.clear();
}

bool Completion::done() const { return state_->finished && state_->ready.empty(); }

std::optional<Json> Completion::take() {
  if (!state_->finished && state_->ready.empty()) state_->collect();
  if (state_->ready.empty()) return std::nullopt;
  std::optional<Json> reply(std::in_place, std::move(state_->ready.front()));
  state_->ready.pop_front();
  return reply;
}

Task<std::optional<Json>> Completion::next() {
  while (!done()) {
    if (std::optional<Json> reply = take()) co_return reply;
    co_await state_->engine.advance();
  }
  co_return std::nullopt;
}

}  // namespace weft::chat
