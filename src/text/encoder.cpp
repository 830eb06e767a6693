#include "text/encoder.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/json.h"
#include "text/control_spellings.h"
#include "text/utf8.h"

namespace weft {
namespace {

// The tokens and merges are written straight into text, which is several times quicker than through a JSON tree.
void append_quoted(std::string& json, std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  json += '"';
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte < ' ' || c == '"' || c == '\\') {
      json.append("\\u00").append({kHex[byte >> 4U], kHex[byte & 15U]});
    } else {
      json += c;
    }
  }
  json += '"';
}

void separate(std::string& json) {
  if (json.back() != '[' && json.back() != '{') json += ',';
}

bool can_be_typed(std::string_view text) { return !text.empty() && find_invalid_utf8(text) == std::string_view::npos; }

// Merging must not produce a control token. One that is a single character has no other spelling, so it stays.
bool is_mergeable(const Vocabulary& vocabulary, Token token) {
  const std::string& text = vocabulary.texts[token];
  const TokenType type = vocabulary.types[token];
  if (type == TokenType::unused || !can_be_typed(text)) return false;
  if (type == TokenType::control && first_character(text).bytes < text.size()) return false;
  return !vocabulary.pipeline.is_byte_level() || from_byte_alphabet(text);
}

// Writes the crate's input, and notes the token that each of the crate's ids stands for.
class Document {
 public:
  Document(const Vocabulary& vocabulary, std::string_view control_prefix) : vocabulary_(vocabulary) {
    Json root = parse_json(bindings::upgrade_tokenizer(vocabulary.pipeline.json()), "the tokenizer");
    json = root["model"].dump();
    json.replace(0, 1, R"({"model":{)").back() = ',';
    write_tokens();
    write_merges(vocabulary.merges.empty() ? merges_from_scores(vocabulary) : std::span(vocabulary.merges));

    root.erase("model");
    root["added_tokens"] = added_tokens(control_prefix);
    json.append("},").append(root.dump(), 1);
  }

  std::string json;
  std::vector<Token> tokens;

 private:
  void write_tokens() {
    json += R"("vocab":{)";
    written_.reserve(vocabulary_.texts.size());
    for (Token token = 0; token < vocabulary_.texts.size(); ++token) {
      const std::string& text = vocabulary_.texts[token];
      if (!is_mergeable(vocabulary_, token)) {
        if (vocabulary_.types[token] != TokenType::normal) left_out_.insert(text);
      } else if (written_.insert(text).second) {
        separate(json);
        append_quoted(json, text);
        json.append(":").append(std::to_string(tokens.size()));
        tokens.push_back(token);
      }
    }
    json += '}';
  }

  void write_merges(std::span<const std::string> merges) {
    json += R"(,"merges":[)";
    std::string product;
    for (const std::string& merge : merges) {
      const auto [left, right] = split_merge(merge);
      product.assign(left).append(right);
      if (is_left_out(product) || is_left_out(left) || is_left_out(right)) continue;
      separate(json);
      append_quoted(json += '[', left);
      append_quoted(json += ',', right);
      json += ']';
    }
    json += ']';
  }

  bool is_left_out(std::string_view text) const { return left_out_.contains(text) && !written_.contains(text); }

  Json added_tokens(std::string_view control_prefix) {
    Json added = Json::array();
    for (Token token = 0; token < vocabulary_.texts.size(); ++token) {
      const std::string& text = vocabulary_.texts[token];
      const TokenType type = vocabulary_.types[token];
      if (!is_added(type) || !can_be_typed(text) || !added_.insert(text).second) continue;

      // The crate ignores `id`: a text that it has not seen takes the next one.
      Json entry = {{"id", 0}, {"content", text}, {"special", is_control(type)}, {"control", false}};
      const auto options = vocabulary_.options.find(token);
      for (const std::string_view option : kAddedTokenOptions) {
        entry[option] = options != vocabulary_.options.end() && std::ranges::count(options->second, option) > 0;
      }
      added.push_back(entry);
      if (!written_.contains(text)) tokens.push_back(token);

      if (!is_control(type)) continue;
      entry["content"] = std::string(control_prefix) + text;
      entry["special"] = entry["normalized"] = entry["single_word"] = false;
      added.push_back(std::move(entry));
      tokens.push_back(token);
    }
    return added;
  }

  const Vocabulary& vocabulary_;
  std::unordered_set<std::string_view> written_;
  std::unordered_set<std::string_view> left_out_;
  std::unordered_set<std::string_view> added_;
};

}  // namespace

// It starts with a noncharacter, so that searching ordinary text for it costs nothing.
Encoder::Encoder(const Vocabulary& vocabulary) : control_prefix_("\uFDD0" + random_digits()) {
  Document document(vocabulary, control_prefix_);
  tokens_ = std::move(document.tokens);
  tokenizer_ = bindings::new_tokenizer(document.json);
}

std::vector<Token> Encoder::encode(std::string_view text, bool parse_control) const {
  std::vector<Token> ids = bindings::encode(*tokenizer_, text, parse_control);
  for (Token& id : ids) id = tokens_.at(id);
  return ids;
}

}  // namespace weft
