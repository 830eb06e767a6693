#include "text/tokenizer.h"

#include <nlohmann/json.hpp>

#include "files/folder.h"
#include "files/metadata.h"
#include "text/chat_template.h"
#include "text/control_spellings.h"
#include "text/encoder.h"
#include "text/utf8.h"
#include "text/vocabulary_readers.h"

namespace weft {

struct Tokenizer::State {
  explicit State(Vocabulary source)
      : vocabulary(std::move(source)), encoder(vocabulary), chat_template(vocabulary), spellings(vocabulary) {
    bytes.reserve(vocabulary.texts.size());
    for (Token token = 0; token < vocabulary.texts.size(); ++token) bytes.push_back(token_bytes(vocabulary, token));
  }

  Vocabulary vocabulary;
  Encoder encoder;
  ChatTemplate chat_template;
  ControlSpellings spellings;
  std::vector<std::string> bytes;
};

Tokenizer::Tokenizer(Vocabulary vocabulary) : state_(std::make_shared<State>(std::move(vocabulary))) {}

Task<bool> Tokenizer::is_in(const Folder& folder) {
  if (co_await folder.open("tokenizer.json")) co_return true;
  co_return co_await folder.open("tokenizer.model") != nullptr;
}

bool Tokenizer::is_in(const Metadata& gguf) {
  const auto model = gguf.get<std::string>("tokenizer.ggml.model", "none");
  return model != "none" && model != "no_vocab";
}

Task<Tokenizer> Tokenizer::load(const Folder& folder) { co_return Tokenizer(co_await read_vocabulary(folder)); }

Tokenizer Tokenizer::load(const Metadata& gguf) { return Tokenizer(read_vocabulary(gguf)); }

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  if (const size_t offset = find_invalid_utf8(text); offset != std::string_view::npos) {
    fail(ErrorKind::invalid_input, "the text is not valid UTF-8 at byte {}", offset);
  }
  std::vector<Token> tokens = state_->encoder.encode(text, options.parse_control);
  if (options.add_bos) {
    const Vocabulary& vocabulary = state_->vocabulary;
    tokens.insert(tokens.begin(), vocabulary.before_text.begin(), vocabulary.before_text.end());
    tokens.insert(tokens.end(), vocabulary.after_text.begin(), vocabulary.after_text.end());
  }
  return tokens;
}

std::string Tokenizer::render_chat(const Json& chat) const { return state_->chat_template.render(chat); }

// The prompt is always encoded in one piece, so that merges and prefix spaces come out as in transformers. If the chat
// spells control tokens, a second rendering with those spoiled shows which ones the template wrote.
std::vector<Token> Tokenizer::encode_chat(const Json& chat) const {
  const std::string prompt = render_chat(chat);
  const std::string marker = random_digits();
  Json spoiled = chat;
  if (!state_->spellings.spoil(spoiled, marker)) return encode(prompt);
  const std::string announced = state_->spellings.announce(render_chat(spoiled), state_->encoder.control_prefix());
  return encode(replace_all(announced, marker, ""), {.parse_control = false});
}

bool Tokenizer::has_chat_template() const { return !state_->chat_template.is_transcript(); }

std::span<const std::string_view> Tokenizer::chat_stop_strings() const {
  if (has_chat_template()) return {};
  return ChatTemplate::kTranscriptStops;
}

size_t Tokenizer::size() const { return state_->bytes.size(); }

std::string_view Tokenizer::bytes(Token token) const {
  return token < size() ? state_->bytes[token] : std::string_view();
}

bool Tokenizer::is_control(Token token) const {
  return token < size() && weft::is_control(state_->vocabulary.types[token]);
}

bool Tokenizer::adds_prefix_space() const { return state_->vocabulary.pipeline.prefix_space() != PrefixSpace::never; }

std::optional<Token> Tokenizer::bos() const { return state_->vocabulary.role("bos_token"); }

std::optional<Token> Tokenizer::eos() const { return state_->vocabulary.role("eos_token"); }

std::span<const Token> Tokenizer::stop_tokens() const { return state_->vocabulary.stop_tokens; }

}  // namespace weft
