#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "chat/completion.h"
#include "fake_backend.h"
#include "files/metadata.h"

namespace weft::chat {
namespace {

using testing::ContainsRegex;

constexpr Token kEos = 256;

// A token for each byte, so that characters and stop strings span several.
Tokenizer byte_tokenizer() {
  std::vector<std::string> texts;
  for (int byte = 0; byte < 256; ++byte) texts.push_back(std::format("<0x{:02X}>", byte));
  std::vector<int32_t> types(texts.size(), 6);
  texts.insert(texts.end(), {"</s>", "\u2581"});
  types.insert(types.end(), {3, 1});
  Metadata gguf;
  gguf.set("tokenizer.ggml.model", std::string("llama"));
  gguf.set("tokenizer.ggml.tokens", texts);
  gguf.set("tokenizer.ggml.token_type", types);
  gguf.set("tokenizer.ggml.eos_token_id", kEos);
  gguf.set("tokenizer.ggml.add_bos_token", false);
  gguf.set("tokenizer.ggml.add_space_prefix", false);
  gguf.set("tokenizer.chat_template",
           std::string("{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}{{ extra }}>"));
  return Tokenizer::load(gguf);
}

class Api : public testing::Test {
 protected:
  // The model answers whatever ends with '>' with `answer` and EOS, over and over.
  void SetUp() override {
    device.model = [this](std::span<const Token> tokens) -> Token {
      const size_t said = (std::find(tokens.rbegin(), tokens.rend(), '>') - tokens.rbegin()) % (answer.size() + 1);
      return said < answer.size() ? static_cast<uint8_t>(answer[said]) : kEos;
    };
  }

  static Json hello(const char* more = "{}") {
    Json request = parse_json(R"({"messages": [{"role": "user", "content": "hi"}]})", "test");
    request.update(parse_json(more, "test"));
    return request;
  }

  std::vector<Json> replies(const Json& request, Endpoint endpoint = Endpoint::chat_completions) {
    Completion completion(engine, endpoint, request);
    std::vector<Json> all;
    while (auto reply = completion.next().get()) all.push_back(std::move(*reply));
    return all;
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
                       .vocabulary = 258,
                       .context = 100,
                       .sampling = {.temperature = 0.5F, .top_k = 7},
                       .stop_tokens = {kEos}},
                      byte_tokenizer()};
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
  ASSERT_EQ(chunks.size(), 4);
  EXPECT_EQ(chunks[0]["object"], "chat.completion.chunk");
  EXPECT_EQ(chunks[0]["choices"][0]["delta"]["role"], "assistant");
  EXPECT_EQ(chunks[1]["choices"][0]["finish_reason"], nullptr);
  EXPECT_EQ(chunks[2]["choices"][0]["finish_reason"], "length");
  EXPECT_EQ(chunks[2].at("usage"), nullptr);
  EXPECT_TRUE(chunks[3]["choices"].empty());
  EXPECT_EQ(chunks[3]["usage"]["completion_tokens"], 3);
  EXPECT_EQ(chunks[3]["id"], chunks[0]["id"]);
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
  for (const char* request : {"{}", R"({"prompt": [-1]})", R"({"prompt": [1.5]})", R"({"prompt": ["a", "b"]})"}) {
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
      {R"({"n": 2})", "unsupported: n "},
      {R"({"logprobs": true})", "unsupported: logprobs"},
      {R"({"logit_bias": {"1": 5}})", "unsupported: logit_bias"},
      {R"({"tools": [{"type": "function"}]})", "unsupported: tools"},
      {R"({"response_format": {"type": "json_object"}})", "unsupported: response_format"},
      {R"({"temprature": 1})", "unsupported: temprature"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})", "unsupported: .*content.0..type"},
      {R"({"messages": [{"role": "tool", "content": ""}]})", "unsupported: messages.0..role"},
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
  Completion aborted(engine, Endpoint::chat_completions, hello(R"({"stream": true})"));
  aborted.next().get();
  aborted.abort();
  EXPECT_THAT(error_of([&] { aborted.next().get(); }), ContainsRegex("^aborted"));
  Completion(engine, Endpoint::chat_completions, hello(R"({"stream": true})")).next().get();
  device.steps.clear();
  EXPECT_EQ(streamed_text("{}"), answer);
  EXPECT_THAT(device.steps, testing::Each(testing::SizeIs(1)));
}

}  // namespace
}  // namespace weft::chat
