#pragma once

#include <string>
#include <string_view>

#include "base/task.h"
#include "text/vocabulary.h"

namespace weft {

// Weft's own GGUF keys, for what the standard ones cannot say. Other programs ignore them.
inline constexpr std::string_view kPipelineKey = "tokenizer.weft.pipeline";
inline constexpr std::string_view kStopTokensKey = "tokenizer.weft.stop_token_ids";
inline constexpr std::string_view kOptionKeyPrefix = "tokenizer.weft.added_tokens.";  // each lists token ids

struct RoleKey {
  std::string_view role;
  std::string_view key;
};

inline constexpr RoleKey kRoleKeys[] = {
    {"bos_token", "tokenizer.ggml.bos_token_id"},       {"eos_token", "tokenizer.ggml.eos_token_id"},
    {"unk_token", "tokenizer.ggml.unknown_token_id"},   {"pad_token", "tokenizer.ggml.padding_token_id"},
    {"sep_token", "tokenizer.ggml.seperator_token_id"}, {"mask_token", "tokenizer.ggml.mask_token_id"},
};
inline constexpr std::string_view kEndOfTurnKeys[] = {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};

inline std::string chat_template_key(const std::string& name) {
  return name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name;
}

Task<Vocabulary> read_vocabulary(const Folder& folder);
Vocabulary read_vocabulary(const Metadata& gguf);

struct SentencePieceModel {
  Vocabulary vocabulary;  // only the texts, types and scores
  bool adds_prefix_space = true;
};

SentencePieceModel parse_sentencepiece(std::string_view bytes);

}  // namespace weft
