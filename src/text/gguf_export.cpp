#include "text/gguf_export.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "files/metadata.h"
#include "text/encoder.h"
#include "text/string_index.h"
#include "text/vocabulary_readers.h"

namespace weft {
namespace {

// Some tokenizers have added tokens past the model's last row. The model can neither read nor write them.
void fit(Vocabulary& vocabulary, size_t size) {
  const auto is_used = [&](Token token) {
    const auto has = [token](const auto& list) { return std::ranges::count(list, token) > 0; };
    const TokenType type = vocabulary.types[token];
    return type == TokenType::normal || type == TokenType::byte || type == TokenType::unknown ||
           has(vocabulary.before_text) || has(vocabulary.after_text);
  };
  for (Token token = size; token < vocabulary.texts.size(); ++token) {
    if (is_used(token)) {
      fail(ErrorKind::corrupt_file, "the tokenizer has {} tokens, but the model only {}", vocabulary.texts.size(),
           size);
    }
  }
  vocabulary.texts.resize(std::min(size, vocabulary.texts.size()));
  vocabulary.pad(size);
  std::erase_if(vocabulary.roles, [size](const auto& role) { return role.second >= size; });
  std::erase_if(vocabulary.options, [size](const auto& options) { return options.first >= size; });
  std::erase_if(vocabulary.stop_tokens, [size](Token token) { return token >= size; });
}

// llama.cpp merges by score, so a token scores by the first merge that makes it.
std::vector<float> scores_from_merges(const Vocabulary& vocabulary) {
  std::unordered_map<std::string, size_t> ranks;
  for (const std::string& merge : vocabulary.merges) {
    const auto [left, right] = split_merge(merge);
    ranks.emplace(std::string(left).append(right), ranks.size());
  }
  std::vector<float> scores;
  for (const std::string& text : vocabulary.texts) {
    const auto found = ranks.find(text);
    scores.push_back(-static_cast<float>(found == ranks.end() ? ranks.size() : found->second));
  }
  return scores;
}

// The pairs of tokens that make another, all of which llama.cpp merges.
size_t count_possible_merges(const Vocabulary& vocabulary) {
  const StringIndex ids(vocabulary.texts);
  size_t count = 0;
  for (Token token = 0; token < vocabulary.texts.size(); ++token) {
    const std::string_view text = vocabulary.texts[token];
    for (size_t cut = 1; vocabulary.types[token] == TokenType::normal && cut < text.size(); ++cut) {
      count += ids.find(text.substr(0, cut)) && ids.find(text.substr(cut)) ? 1 : 0;
    }
  }
  return count;
}

void write_sentencepiece(Vocabulary& vocabulary, Metadata& gguf, std::vector<std::string>& differences) {
  if (vocabulary.scores.empty()) {
    vocabulary.scores = scores_from_merges(vocabulary);
    if (count_possible_merges(vocabulary) > vocabulary.merges.size()) {
      differences.emplace_back("it makes merges that the tokenizer does not list");
    }
    gguf.set("tokenizer.ggml.merges", vocabulary.merges);
  }
  if (std::ranges::count(vocabulary.types, TokenType::byte) == 0) {
    differences.emplace_back("it cannot read characters that have no token");
  }
  gguf.set("tokenizer.ggml.model", std::string("llama"));
  gguf.set("tokenizer.ggml.pre", std::string("default"));
  gguf.set("tokenizer.ggml.scores", vocabulary.scores);
  gguf.set("tokenizer.ggml.add_space_prefix", vocabulary.pipeline.prefix_space() != PrefixSpace::never);
}

void write_byte_level(const Vocabulary& vocabulary, Metadata& gguf) {
  const NamedPreTokenizer* named = vocabulary.pipeline.pre_tokenizer();
  if (named == nullptr) {
    fail(ErrorKind::unsupported, "GGUF has no name for the way this tokenizer's pre-tokenizer splits text into words");
  }
  gguf.set("tokenizer.ggml.model", std::string("gpt2"));
  gguf.set("tokenizer.ggml.pre", std::string(named->name));
  gguf.set("tokenizer.ggml.merges", vocabulary.merges);
}

// GGUF can only say whether BOS comes before raw text and EOS after it.
bool adds_role(Vocabulary& vocabulary, const std::vector<Token>& added, const std::string& role) {
  if (added.empty()) return false;
  if (added.size() > 1 || vocabulary.roles.emplace(role, added[0]).first->second != added[0]) {
    fail(ErrorKind::unsupported, "GGUF cannot describe a tokenizer that adds tokens other than its {} to a text", role);
  }
  return true;
}

void write_special_tokens(Vocabulary& vocabulary, Metadata& gguf) {
  gguf.set("tokenizer.ggml.add_bos_token", adds_role(vocabulary, vocabulary.before_text, "bos_token"));
  gguf.set("tokenizer.ggml.add_eos_token", adds_role(vocabulary, vocabulary.after_text, "eos_token"));
  for (const auto& [role, key] : kRoleKeys) {
    if (const auto token = vocabulary.role(role)) gguf.set(key, *token);
  }
  gguf.set(kStopTokensKey, vocabulary.stop_tokens);
  std::span<const std::string_view> keys = kEndOfTurnKeys;
  for (const Token token : vocabulary.stop_tokens) {
    if (keys.empty() || token == vocabulary.role("eos_token")) continue;
    gguf.set(keys.front(), token);
    keys = keys.subspan(1);
  }
}

void write_options(const Vocabulary& vocabulary, Metadata& gguf, std::vector<std::string>& differences) {
  for (const std::string_view option : kAddedTokenOptions) {
    std::vector<Token> tokens;
    for (const auto& [token, options] : vocabulary.options) {
      if (std::ranges::count(options, option) > 0) tokens.push_back(token);
    }
    if (tokens.empty()) continue;
    gguf.set(std::string(kOptionKeyPrefix).append(option), tokens);
    // Any other normalizer is a difference of its own.
    if (option != "normalized" || vocabulary.pipeline.prefix_space() == PrefixSpace::unconditional) {
      differences.push_back(std::string("it ignores the added tokens' option ").append(option));
    }
  }
}

void write_chat_templates(const Vocabulary& vocabulary, Metadata& gguf) {
  std::vector<std::string> others;
  for (const auto& [name, source] : vocabulary.chat_templates) {
    gguf.set(chat_template_key(name), source);
    if (name != "default") others.push_back(name);
  }
  if (!others.empty()) gguf.set("tokenizer.chat_templates", others);
}

}  // namespace

Task<std::optional<std::string>> export_tokenizer(const Folder& folder, size_t vocabulary_size, Metadata& gguf) {
  Vocabulary vocabulary = co_await read_vocabulary(folder);
  fit(vocabulary, vocabulary_size);
  Encoder(vocabulary).encode("a", true);  // a broken tokenizer fails now, and not when the file is used

  std::vector<std::string> differences = vocabulary.pipeline.llama_cpp_differences();
  if (vocabulary.pipeline.marks_spaces()) {
    write_sentencepiece(vocabulary, gguf, differences);
  } else {
    write_byte_level(vocabulary, gguf);
  }
  std::vector<int32_t> types;
  for (const TokenType type : vocabulary.types) types.push_back(static_cast<int32_t>(type));
  gguf.set("tokenizer.ggml.tokens", vocabulary.texts);
  gguf.set("tokenizer.ggml.token_type", std::move(types));
  gguf.set(kPipelineKey, vocabulary.pipeline.json());
  write_special_tokens(vocabulary, gguf);
  write_options(vocabulary, gguf, differences);
  write_chat_templates(vocabulary, gguf);

  if (differences.empty()) co_return std::nullopt;
  std::string warning = "Weft tokenizes this file exactly, but llama.cpp will differ on some texts: " + differences[0];
  for (const std::string& difference : std::span(differences).subspan(1)) warning += "; " + difference;
  co_return warning;
}

}  // namespace weft
