#include "chat/completion.h"

#include <ctime>
#include <format>
#include <nlohmann/json.hpp>
#include <random>

#include "chat/request.h"

namespace weft::chat {
namespace {

std::string fresh_id(std::string_view prefix) {
  std::random_device random;
  return std::format("{}-{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

void add_usage(Json& reply, const Usage& usage) {
  reply["usage"] = {{"prompt_tokens", usage.prompt_tokens},
                    {"completion_tokens", usage.completion_tokens},
                    {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
                    {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
  reply["timings"] = {{"prefill_ms", usage.prefill_seconds * 1e3},
                      {"decode_ms", usage.decode_seconds * 1e3},
                      {"prefill_tokens_per_s", usage.prefill_tokens_per_s()},
                      {"decode_tokens_per_s", usage.decode_tokens_per_s()}};
}

}  // namespace

struct Completion::State {
  enum class Stage : uint8_t { first_chunk, later_chunks, usage, done };

  bool is_chat;
  ApiRequest request;
  Generation generation;
  std::string id = fresh_id(is_chat ? "chatcmpl" : "cmpl");
  int64_t created = std::time(nullptr);
  Stage stage = Stage::first_chunk;

  Json envelope() const {
    const char* chat_object = request.stream ? "chat.completion.chunk" : "chat.completion";
    Json reply = {{"id", id},
                  {"object", is_chat ? chat_object : "text_completion"},
                  {"created", created},
                  {"model", request.model},
                  {"choices", Json::array()}};
    if (request.stream_usage) reply["usage"] = nullptr;
    return reply;
  }

  Json choice(std::string text, std::optional<Finish> finish) const {
    Json result = {{"index", 0}};
    if (!is_chat) {
      result["text"] = std::move(text);
    } else if (!request.stream) {
      result["message"] = {{"role", "assistant"}, {"content", std::move(text)}, {"refusal", nullptr}};
    } else if (stage == Stage::first_chunk) {
      result["delta"] = {{"role", "assistant"}, {"content", std::move(text)}};
    } else {
      result["delta"] = {{"content", std::move(text)}};
    }
    result["logprobs"] = nullptr;
    result["finish_reason"] = finish ? Json(finish == Finish::stop ? "stop" : "length") : Json();
    return result;
  }
};

Completion::Completion(const Engine& engine, Endpoint endpoint, const Json& request) {
  ApiRequest parsed = parse_request(engine, endpoint, request);
  Generation generation = engine.generate(std::move(parsed.generation));
  state_ =
      std::make_unique<State>(State{endpoint == Endpoint::chat_completions, std::move(parsed), std::move(generation)});
}

Completion::Completion(Completion&&) noexcept = default;
Completion::~Completion() = default;

bool Completion::streams() const { return state_->request.stream; }

void Completion::abort() { state_->generation.abort(); }

Task<std::optional<Json>> Completion::next() {
  using Stage = State::Stage;
  State& state = *state_;
  if (state.stage == Stage::done) co_return std::nullopt;
  Json reply = state.envelope();
  if (state.stage == Stage::usage) {
    add_usage(reply, state.generation.usage());
    state.stage = Stage::done;
    co_return std::optional(std::move(reply));
  }

  // Tokens make a chunk even if they add no text yet, so that a reader sees when the first one came.
  std::string text;
  Piece piece;
  while (!piece.finish && (!streams() || piece.tokens.empty())) {
    piece = co_await state.generation.next();
    text += piece.text;
  }
  if (piece.finish == Finish::aborted) fail(ErrorKind::aborted, "the request was aborted");
  reply["choices"].push_back(state.choice(std::move(text), piece.finish));
  if (!streams()) add_usage(reply, state.generation.usage());
  state.stage = !piece.finish ? Stage::later_chunks : state.request.stream_usage ? Stage::usage : Stage::done;
  co_return std::optional(std::move(reply));
}

}  // namespace weft::chat
