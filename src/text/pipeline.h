#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Where a SentencePiece tokenizer puts a space that the text does not have.
enum class PrefixSpace : uint8_t {
  never,
  first,          // at the start of the text, unless a space is there
  each_run,       // also after each added token
  unconditional,  // at both, even before a space, as llama.cpp does
};

// A byte-level tokenizer's way to split text into words, by the name llama.cpp gives it.
struct NamedPreTokenizer {
  std::string_view name;
  std::vector<std::string_view> patterns;
  bool ignore_merges = false;  // a word that is a token is taken whole
  bool add_bos = false;        // unless the file says otherwise
  bool nfc = false;            // the family's own tokenizer normalizes to NFC, though llama.cpp does not
};

// Throws `unsupported` for a name it does not know.
const NamedPreTokenizer& find_pre_tokenizer(std::string_view name);

// All that a BPE tokenizer does to text, apart from its tokens and merges.
class Pipeline {
 public:
  Pipeline() = default;
  // From a tokenizer.json that has only `normalizer`, `pre_tokenizer`, and the options of `model`.
  explicit Pipeline(std::string_view json);
  explicit Pipeline(const NamedPreTokenizer& named);
  Pipeline(PrefixSpace prefix_space, const std::optional<std::string>& unknown_token);

  const std::string& json() const { return json_; }
  bool is_byte_level() const { return byte_level_; }
  bool has_byte_fallback() const { return byte_fallback_; }
  bool ignores_merges() const { return ignore_merges_; }
  const std::optional<std::string>& unknown_token() const { return unknown_token_; }
  bool fuses_unknown() const { return fuse_unknown_; }
  // Whether spaces are written as U+2581, as in SentencePiece.
  bool marks_spaces() const { return marks_spaces_; }
  PrefixSpace prefix_space() const { return prefix_space_; }

  // The name under which llama.cpp splits words this way, or null.
  const NamedPreTokenizer* pre_tokenizer() const;
  // What llama.cpp will do differently even so, each as a clause.
  std::vector<std::string> llama_cpp_differences() const;

 private:
  std::string json_;
  bool byte_level_ = false;
  bool byte_fallback_ = false;
  bool ignore_merges_ = false;
  std::optional<std::string> unknown_token_;
  bool fuse_unknown_ = false;
  bool marks_spaces_ = false;
  PrefixSpace prefix_space_ = PrefixSpace::never;
  std::vector<std::string> patterns_;     // the regular expressions that split words, in order
  std::vector<std::string> other_steps_;  // those that none of the above describe
};

}  // namespace weft
