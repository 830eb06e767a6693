#include "chat/choice.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "text/utf8.h"

namespace weft::chat {
namespace {

// Mistral's templates take no other length.
constexpr size_t kCallIdLength = 9;

Request nth_request(const ApiRequest& request, uint32_t index) {
  Request own = request.generation;
  own.prompt = request.prompts[index / request.n];
  own.sampling.seed += index % request.n;
  return own;
}

// Part of a character is spelled as OpenAI does.
std::string token_text(std::string_view bytes) {
  if (find_invalid_utf8(bytes) == std::string_view::npos) return std::string(bytes);
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "bytes:";
  for (const uint8_t byte : bytes) text += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
  return text;
}

std::span<const Logprobs::Entry> top_of(const Logprobs& logprobs) {
  return std::span(logprobs.top).first(logprobs.top_count);
}

}  // namespace

std::string random_id(size_t length) {
  constexpr std::string_view kAlphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::random_device random;
  std::string id;
  while (id.size() < length) id += kAlphabet[random() % kAlphabet.size()];
  return id;
}

Choice::Choice(const Engine& engine, const ApiRequest& request, uint32_t index)
    : request_(request),
      index_(index),
      tokenizer_(request.generation.sampling.top_logprobs ? std::optional(engine.tokenizer()) : std::nullopt),
      generation_(engine.generate(nth_request(request, index))),
      parser_(request.format) {}

std::vector<Json> Choice::take() {
  std::vector<Json> ready;
  if (finish_) return ready;
  const Piece piece = generation_.take();
  if (piece.finish == Finish::aborted) fail(ErrorKind::aborted, "the request was aborted");
  // Tokens make a chunk even if they add no text yet, so that a reader sees when the first one came.
  if (piece.tokens.empty() && !piece.finish) return ready;
  // OpenAI's clients count on the role coming alone.
  if (request_.stream && request_.is_chat() && !std::exchange(started_, true)) {
    ready.push_back(describe());
    ready.back()["delta"] = {{"role", "assistant"}, {"content", ""}};
  }
  parser_.push(piece.text, delta_);
  for (size_t i = 0; i < piece.logprobs.size(); ++i) scored_.push_back({piece.tokens[i], piece.logprobs[i]});
  if ((finish_ = piece.finish)) parser_.finish(delta_);
  if (request_.stream || finish_) ready.push_back(describe());
  return ready;
}

Json Choice::describe() {
  Json choice = {{"index", index_}};
  if (request_.is_chat()) {
    choice[request_.stream ? "delta" : "message"] = message();
  } else {
    choice["text"] = delta_.content;
  }
  choice["logprobs"] = !tokenizer_ ? Json() : request_.is_chat() ? chat_logprobs() : text_logprobs();
  choice["finish_reason"] = nullptr;
  if (finish_)
    choice["finish_reason"] = finish_ == Finish::length ? "length" : parser_.ends_with_calls() ? "tool_calls" : "stop";
  delta_ = {};
  scored_.clear();
  return choice;
}

Json Choice::message() const {
  Json message = Json::object();
  if (!request_.stream) message = {{"role", "assistant"}, {"content", nullptr}, {"refusal", nullptr}};
  const bool has_others = !delta_.calls.empty() || (request_.stream && !delta_.reasoning.empty());
  if (!delta_.content.empty() || !has_others) message["content"] = delta_.content;
  if (!delta_.reasoning.empty()) message["reasoning_content"] = delta_.reasoning;
  for (const Delta::Call& call : delta_.calls) {
    Json described;
    if (request_.stream) described["index"] = call.index;
    if (!call.name.empty()) {
      described.update({{"id", random_id(kCallIdLength)}, {"type", "function"}, {"function", {{"name", call.name}}}});
    }
    described["function"]["arguments"] = call.arguments;
    message["tool_calls"].push_back(std::move(described));
  }
  return message;
}

Json Choice::chat_logprobs() const {
  const auto describe = [&](Token token, float logprob) {
    const std::string_view bytes = tokenizer_->bytes(token);
    return Json{{"token", token_text(bytes)},
                {"logprob", logprob},
                {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  };
  Json content = Json::array();
  for (const auto& [token, logprobs] : scored_) {
    content.push_back(describe(token, logprobs.sampled));
    Json& top = content.back()["top_logprobs"] = Json::array();
    for (const Logprobs::Entry& entry : top_of(logprobs)) top.push_back(describe(entry.token, entry.logprob));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

Json Choice::text_logprobs() {
  Json all = Json::object();
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) all[key] = Json::array();
  for (const auto& [token, logprobs] : scored_) {
    const std::string_view bytes = tokenizer_->bytes(token);
    Json top = Json::object();
    for (const Logprobs::Entry& entry : top_of(logprobs))
      top.emplace(token_text(tokenizer_->bytes(entry.token)), entry.logprob);
    top.emplace(token_text(bytes), logprobs.sampled);
    all["tokens"].push_back(token_text(bytes));
    all["token_logprobs"].push_back(logprobs.sampled);
    all["top_logprobs"].push_back(std::move(top));
    all["text_offset"].push_back(text_offset_);
    if (!tokenizer_->is_control(token))
      text_offset_ += bytes.size() - std::ranges::count_if(bytes, is_continuation_byte);
  }
  return all;
}

}  // namespace weft::chat
