#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The Rust crates `tokenizers`, `minijinja` and `llguidance`, through the C interface in rust/src. Failures throw.
namespace weft::bindings {

struct Tokenizer;

std::shared_ptr<const Tokenizer> new_tokenizer(std::string_view tokenizer_json);

// A word to merge into tokens, or an added token.
struct Part {
  std::string_view word;
  std::optional<uint32_t> added_index;
};

// Finds the added tokens, normalizes the rest and cuts it into words.
void split(const Tokenizer& tokenizer, std::string_view text, bool parse_control,
           const std::function<void(const Part&)>& take);

std::string render_template(std::string_view source, std::string_view variables_json);

struct GrammarCompiler;
struct Matcher;
using OwnedMatcher = std::unique_ptr<Matcher, void (*)(Matcher*)>;

// `words` are the tokens' bytes, with 0xFF before those of control tokens; the last ends a text. `encode` may throw,
// and must outlive the compiler's matchers.
using Encode = std::function<std::vector<uint32_t>(std::string_view)>;
std::shared_ptr<const GrammarCompiler> new_grammar_compiler(std::span<const std::string> words, const Encode& encode);

OwnedMatcher new_matcher(const GrammarCompiler& compiler, std::string_view grammar_json);
OwnedMatcher copy(const Matcher& matcher);

enum class Question : uint8_t { accept, forced, mask, complete, ended };
std::vector<uint32_t> ask(Matcher& matcher, Question question, uint32_t token = 0);

}  // namespace weft::bindings
