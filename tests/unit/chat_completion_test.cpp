#include "chat_fixtures.h"

namespace weft::chat {
namespace {

using testing::ContainsRegex;

class Api : public testing::Test {
 protected:
  // The model answers whatever ends with '>' with `answer` and EOS, over and over.
  void SetUp() override {
    device.model = [this](std::span<const Token> tokens) -> Token {
      const size_t said = (std::find(tokens.rbegin(), tokens.rend(), '>') - tokens.rbegin()) % (answer.size() + 1);
      return said < answer.size() ? static_cast<uint8_t>(answer[said]) : kEos;
    };
  }

  Completion start(const Json& request, Endpoint endpoint = Endpoint::chat_completions) {
    return {engine, parse_request(engine, endpoint, request)};
  }

  std::vector<Json> replies(const Json& request, Endpoint endpoint = Endpoint::chat_completions) {
    return read_all(start(request, endpoint));
  }

  std::string streamed_text(const char* more) {
    Json request = hello(more);
    request["stream"] = true;
    std::string text;
    for (const Json& chunk : replies(request)) {
      const Json& content = chunk["choices"][0]["delta"]["content"];
      EXPECT_NO_THROW(content.dump()) << "a chunk is not UTF-8";
      text += content.get<std::string>();
    }
    return text;
  }

  std::string answer = "né🙂!";
  FakeDevice device;
  const Engine engine{std::make_unique<FakeBackend>(device),
                      {.model = "fake",
                       .vocabulary = kVocabulary,
                       .context = 100,
                       .sampling = {.temperature = 0.5F, .top_k = 7},
                       .stop_tokens = {kEos}},
                      byte_tokenizer("{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}{{ extra }}>")};
};

TEST_F(Api, AChatReplyHasOpenAisShapeAndCountsCachedTokens) {
  const std::vector<Json> all = replies(hello());
  ASSERT_EQ(all.size(), 1);
  EXPECT_EQ(all[0]["object"], "chat.completion");
  EXPECT_EQ(all[0]["choices"].dump(),
            R"([{"index":0,"message":{"role":"assistant","content":"né🙂!","refusal":null},"logprobs":null,)"
            R"("finish_reason":"stop"}])");
  EXPECT_EQ(
      all[0]["usage"].dump(),
      R"({"prompt_tokens":9,"completion_tokens":9,"total_tokens":18,"prompt_tokens_details":{"cached_tokens":0}})");
  EXPECT_EQ(replies(hello())[0]["usage"]["prompt_tokens_details"]["cached_tokens"], 8);
  EXPECT_EQ(replies(hello(R"({"cache_prompt": false})"))[0]["usage"]["prompt_tokens_details"]["cached_tokens"], 0);
}

TEST_F(Api, AStreamStartsWithTheRoleAndEndsWithTheReasonThenUsage) {
  const auto chunks = replies(hello(R"({"stream": true, "stream_options": {"include_usage": true}, "max_tokens": 3})"));
  ASSERT_EQ(chunks.size(), 5);
  EXPECT_EQ(chunks[0]["object"], "chat.completion.chunk");
  EXPECT_EQ(chunks[0]["choices"][0]["delta"].dump(), R"({"role":"assistant","content":""})");
  EXPECT_EQ(chunks[2]["choices"][0]["finish_reason"], nullptr);
  EXPECT_EQ(chunks[3]["choices"][0]["finish_reason"], "length");
  EXPECT_EQ(chunks[3].at("usage"), nullptr);
  EXPECT_EQ(chunks[4]["choices"].dump(), "[]");
  EXPECT_EQ(chunks[4]["usage"]["completion_tokens"], 3);
  EXPECT_EQ(chunks[4]["id"], chunks[0]["id"]);
}

TEST_F(Api, EachPromptGetsNChoicesAndCountsOnce) {
  answer = "abc";
  const Json reply =
      replies(parse_json(R"({"prompt": [">", ">a"], "n": 2, "seed": 5})", "test"), Endpoint::completions)[0];
  std::string texts;
  for (const Json& choice : reply["choices"]) texts += choice["index"].dump() + choice["text"].get<std::string>();
  EXPECT_EQ(texts, "0abc1abc2bc3bc");
  EXPECT_EQ(reply["usage"]["prompt_tokens"], 3);
  EXPECT_EQ(reply["usage"]["completion_tokens"], 14);
  EXPECT_EQ(device.sampling.seed, 6);
}

TEST_F(Api, LogprobsSpellPartsOfCharactersAsBytes) {
  answer = "é";
  const Json chat = replies(hello(R"({"logprobs": true, "top_logprobs": 1})"))[0]["choices"][0]["logprobs"]["content"];
  ASSERT_EQ(chat.size(), 2);
  EXPECT_EQ(chat[0].dump(), R"({"token":"bytes:\\xc3","logprob":-1.0,"bytes":[195],)"
                            R"("top_logprobs":[{"token":"a","logprob":-0.5,"bytes":[97]}]})");
}

TEST_F(Api, TextIsValidAndStopsAcrossTokens) {
  EXPECT_EQ(streamed_text("{}"), answer);
  EXPECT_EQ(streamed_text(R"({"stop": "é🙂"})"), "n");
  EXPECT_EQ(streamed_text(R"({"stop": ["🙂!?", "x"]})"), answer);
  EXPECT_EQ(streamed_text(R"({"max_completion_tokens": 5})"), "né\uFFFD");
  EXPECT_EQ(streamed_text(R"({"ignore_eos": true, "max_tokens": 10})"), answer + "n");

  device.steps.clear();
  const Json reply = replies(hello(R"({"stop": "é"})"))[0];
  EXPECT_EQ(reply["choices"][0]["finish_reason"], "stop");
  EXPECT_EQ(reply["usage"]["completion_tokens"], 3);
  EXPECT_EQ(device.steps.size(), 3);
}

TEST_F(Api, CompletionsTakeTextOrIdsAndSixteenTokensByDefault) {
  answer = "abcdefghijklmnopqrstuvwxyz";
  for (const char* request : {R"({"prompt": "a>"})", R"({"prompt": [97, 62]})", R"({"prompt": ["a>"]})"}) {
    const Json reply = replies(parse_json(request, "test"), Endpoint::completions)[0];
    EXPECT_EQ(reply["object"], "text_completion");
    EXPECT_EQ(reply["choices"][0]["text"], answer.substr(0, 16));
    EXPECT_EQ(reply["usage"]["prompt_tokens"], 2);
  }
  for (const char* request : {"{}", R"({"prompt": [-1]})", R"({"prompt": [1.5]})", R"({"prompt": ["a", 1]})"}) {
    EXPECT_THAT(error_of([&] { replies(parse_json(request, "test"), Endpoint::completions); }),
                ContainsRegex("prompt"));
  }
}

TEST_F(Api, PartsSwitchesAndSamplingReachTheModel) {
  replies(hello(R"({"messages": [{"role": "developer", "content": [{"type": "text", "text": "a"},
                                                                   {"type": "text", "text": "b"}]}],
                    "chat_template_kwargs": {"extra": "X"}, "top_p": 0.25, "seed": -1, "temperature": null,
                    "frequency_penalty": 1, "n": 1, "user": "me", "tools": []})"));
  std::string prompt;
  for (const Row& row : device.steps[0]) prompt += static_cast<char>(row.token);
  EXPECT_EQ(prompt, "system:a\nb;X>");
  EXPECT_EQ(device.sampling.temperature, 0.5F);
  EXPECT_EQ(device.sampling.top_k, 7);
  EXPECT_EQ(device.sampling.top_p, 0.25F);
  EXPECT_EQ(device.sampling.frequency_penalty, 1);
  EXPECT_EQ(device.sampling.seed, UINT64_MAX);
}

TEST_F(Api, RefusesByNameWhatItCannotHonour) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"n": 0})", "invalid_input: n "},
      {R"({"best_of": 2})", "unsupported: best_of"},
      {R"({"top_logprobs": 2})", "invalid_input: logprobs"},
      {R"({"logit_bias": {"a": 5}})", "invalid_input: logit_bias"},
      {R"({"logit_bias": {"259": 5}})", "invalid_input: logit_bias has token 259"},
      {R"({"logit_bias": {"1": 101}})", "invalid_input: logit_bias must be between"},
      {R"({"tools": [{"type": "custom"}]})", "unsupported: tools.0..type"},
      {R"({"tools": [{"type": "function", "function": {"name": "a b"}}]})", "invalid_input: tools.0..function.name"},
      {R"({"tool_choice": "required"})", "invalid_input: tool_choice"},
      {R"({"response_format": {"type": "yaml"}})", "invalid_input: response_format.type"},
      {R"({"reasoning_effort": "high"})", "unsupported: reasoning_effort"},
      {R"({"temprature": 1})", "unsupported: temprature"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})", "unsupported: .*content.0..type"},
      {R"({"messages": [{"role": "tool", "content": ""}]})", "invalid_input: messages.0..tool_call_id"},
      {R"({"messages": [{"role": "user"}]})", "invalid_input: messages.0..content"},
      {R"({"messages": [1]})", "invalid_input: messages.0. must be an object"},
      {R"({"messages": []})", "invalid_input: messages"},
      {R"({"temperature": "1"})", "invalid_input: temperature"},
      {R"({"temperature": -1})", "invalid_input: temperature"},
      {R"({"max_tokens": -1})", "invalid_input: max_tokens"},
      {R"({"max_tokens": 1.5})", "invalid_input: max_tokens"},
      {R"({"stop": [1]})", "invalid_input: stop"},
  };
  for (const auto& test : cases) EXPECT_THAT(error_of([&] { replies(hello(test.first)); }), ContainsRegex(test.second));
  EXPECT_TRUE(device.steps.empty());
}

TEST_F(Api, AbortAndLeavingEarlyDoNotHarmTheNextRequest) {
  Completion aborted = start(hello(R"({"stream": true})"));
  aborted.next().get();
  aborted.abort();
  EXPECT_THAT(error_of([&] { aborted.next().get(); }), ContainsRegex("^aborted"));
  start(hello(R"({"stream": true})")).next().get();
  device.steps.clear();
  EXPECT_EQ(streamed_text("{}"), answer);
  EXPECT_THAT(device.steps, testing::Each(testing::SizeIs(1)));
}

}  // namespace
}  // namespace weft::chat
