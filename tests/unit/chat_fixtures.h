#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "chat/completion.h"
#include "fake_backend.h"
#include "files/metadata.h"

namespace weft::chat {

inline constexpr Token kEos = 256;
inline constexpr Token kCalls = 258;  // the control token [CALLS]
inline constexpr uint32_t kVocabulary = 259;

// A token for each byte, so that characters, markers and stop strings span several.
inline Tokenizer byte_tokenizer(const std::string& chat_template) {
  std::vector<std::string> texts;
  for (int byte = 0; byte < 256; ++byte) texts.push_back(std::format("<0x{:02X}>", byte));
  std::vector<int32_t> types(texts.size(), 6);
  texts.insert(texts.end(), {"</s>", "\u2581", "[CALLS]"});
  types.insert(types.end(), {3, 1, 3});
  Metadata gguf;
  gguf.set("tokenizer.ggml.model", std::string("llama"));
  gguf.set("tokenizer.ggml.tokens", texts);
  gguf.set("tokenizer.ggml.token_type", types);
  gguf.set("tokenizer.ggml.eos_token_id", kEos);
  gguf.set("tokenizer.ggml.add_bos_token", false);
  gguf.set("tokenizer.ggml.add_space_prefix", false);
  gguf.set("tokenizer.chat_template", chat_template);
  return Tokenizer::load(gguf);
}

inline Json hello(std::string_view more = "{}") {
  Json request = parse_json(R"({"messages": [{"role": "user", "content": "hi"}]})", "test");
  request.update(parse_json(more, "test"));
  return request;
}

inline std::vector<Json> read_all(Completion completion) {
  std::vector<Json> all;
  while (auto reply = completion.next().get()) all.push_back(std::move(*reply));
  return all;
}

}  // namespace weft::chat
