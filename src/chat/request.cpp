#include "chat/request.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "chat/parameters.h"
#include "chat/prompt.h"

namespace weft::chat {
namespace {

constexpr int64_t kMostCount = std::numeric_limits<uint32_t>::max();
// OpenAI's default for `completions`. A chat reply has no limit but the context.
constexpr uint32_t kCompletionTokens = 16;

// These have no bearing on the answer.
constexpr std::array kIgnored = {"model",        "user",  "safety_identifier",   "metadata",
                                 "service_tier", "store", "parallel_tool_calls", "prompt_cache_key"};

// Not implemented, but clients send them with these values, which ask for nothing.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kHarmless = {{
    {"n", "[1]"},
    {"best_of", "[1]"},
    {"echo", "[false]"},
    {"suffix", R"([""])"},
    {"logprobs", "[false]"},
    {"top_logprobs", "[0]"},
    {"logit_bias", "[{}]"},
    {"tools", "[[]]"},
    {"tool_choice", R"(["none", "auto"])"},
    {"modalities", R"([["text"]])"},
    {"response_format", R"([{"type": "text"}])"},
}};

void read_sampling(Parameters& parameters, Sampling& sampling) {
  const auto read = [&](std::string_view name, float& field) { field = parameters.number(name).value_or(field); };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repetition_penalty);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  // Other servers take -1 for no limit.
  if (const auto top_k = parameters.integer("top_k", -1, kMostCount)) {
    sampling.top_k = static_cast<uint32_t>(std::max<int64_t>(*top_k, 0));
  }
  using Limits = std::numeric_limits<int64_t>;
  if (const auto seed = parameters.integer("seed", Limits::min(), Limits::max())) sampling.seed = *seed;
}

void read_stops(Parameters& parameters, Request& request) {
  for (const char* name : {"max_tokens", "max_completion_tokens"}) {
    if (const auto limit = parameters.integer(name, 0, Json::number_integer_t{1} << 53)) {
      request.max_tokens = static_cast<uint32_t>(std::min(*limit, kMostCount));
    }
  }
  if (parameters.boolean("ignore_eos").value_or(false)) {
    request.stop_tokens.clear();
    request.stop_strings.clear();
  }
  const Json* stop = parameters.find("stop");
  if (!stop) return;
  if (stop->is_object()) parameters.reject("stop", "a string or an array of strings");
  for (const Json& text : *stop) {  // a lone value iterates as itself
    if (!text.is_string()) parameters.reject("stop", "a string or an array of strings");
    request.stop_strings.push_back(text.get<std::string>());
  }
}

bool read_stream_usage(Parameters& parameters) {
  const Json* value = parameters.find("stream_options");
  if (!value) return false;
  return Parameters(*value, "stream_options").boolean("include_usage").value_or(false);
}

}  // namespace

ApiRequest parse_request(const Engine& engine, Endpoint endpoint, const Json& body) {
  Parameters parameters(body, "");
  for (const char* name : kIgnored) parameters.find(name);
  for (const auto& [name, harmless] : kHarmless) parameters.refuse_unless(name, harmless);

  ApiRequest request{.model = engine.info().model};
  Request& generation = request.generation;
  if (endpoint == Endpoint::chat_completions) {
    generation = engine.chat_request(chat_prompt(engine, parameters));
  } else {
    generation = engine.request(text_prompt(engine, parameters));
    generation.max_tokens = kCompletionTokens;
  }
  read_sampling(parameters, generation.sampling);
  read_stops(parameters, generation);
  generation.reuse_prefix = parameters.boolean("cache_prompt").value_or(true);
  request.stream = parameters.boolean("stream").value_or(false);
  request.stream_usage = read_stream_usage(parameters) && request.stream;
  parameters.refuse_others();
  return request;
}

}  // namespace weft::chat
