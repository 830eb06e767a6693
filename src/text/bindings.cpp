#include "text/bindings.h"

#include <algorithm>
#include <ctime>

#include "base/error.h"

namespace weft::bindings {

struct Bytes {
  const char* data = nullptr;
  size_t size = 0;
};

struct Tokens {
  const Bytes* words;
  uint32_t count;
  size_t (*encode)(const Encode& context, const Bytes& text, uint32_t* tokens);
  const Encode* context;
};

extern "C" {
using FormatNow = size_t (*)(char* out, size_t capacity, const char* format);
void weft_bytes_free(const Bytes& bytes);
bool weft_tokenizer_new(const Bytes& json, Tokenizer*& tokenizer, Bytes& out);
void weft_tokenizer_free(Tokenizer* tokenizer);
bool weft_tokenizer_split(const Tokenizer& tokenizer, const Bytes& text, bool parse_control, Bytes& out);
bool weft_template_render(const Bytes& source, const Bytes& variables, FormatNow format_now, Bytes& out);
bool weft_compiler_new(const Tokens& tokens, GrammarCompiler*& made, Bytes& out);
void weft_compiler_free(GrammarCompiler* compiler);
bool weft_matcher_new(const GrammarCompiler& compiler, const Bytes& grammar, Matcher*& made, Bytes& out);
Matcher* weft_matcher_copy(const Matcher& matcher);
void weft_matcher_free(Matcher* matcher);
bool weft_matcher_ask(Matcher& matcher, Question question, uint32_t token, Bytes& out);
}

namespace {

// Owns what a call hands back: its result, or its error message.
struct Answer : Bytes {
  Answer() = default;
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer() { weft_bytes_free(*this); }

  std::string_view text() const { return {data, size}; }

  [[noreturn]] void raise(ErrorKind kind, std::string_view subject) const {
    std::string cause(text().substr(0, text().find("\n<non-verbose/>")));
    if (cause == "NoExtensionBias") cause = "no text can complete it";
    std::ranges::replace(cause, '\n', ' ');
    fail(kind, "{}: {}", subject, cause);
  }
};

Bytes lend(std::string_view text) { return {text.data(), text.size()}; }

size_t format_now(char* out, size_t capacity, const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  return std::strftime(out, capacity, format, localtime_r(&now, &local));
}

// No exception may cross Rust's frames. With no tokens, the other side spells the text itself.
size_t encode_for_grammar(const Encode& encode, const Bytes& text, uint32_t* out) {
  try {
    const std::vector<uint32_t> tokens = encode({text.data, text.size});
    return tokens.size() > text.size ? 0 : std::ranges::copy(tokens, out).out - out;
  } catch (...) {
    return 0;
  }
}

}  // namespace

std::shared_ptr<const Tokenizer> new_tokenizer(std::string_view tokenizer_json) {
  Answer answer;
  Tokenizer* made = nullptr;
  if (!weft_tokenizer_new(lend(tokenizer_json), made, answer))
    answer.raise(ErrorKind::unsupported, "cannot load the tokenizer");
  return {made, weft_tokenizer_free};
}

void split(const Tokenizer& tokenizer, std::string_view text, bool parse_control,
           const std::function<void(const Part&)>& take) {
  constexpr uint32_t kAddedToken = 1U << 31U;  // the records are described in rust/src/split.rs
  Answer answer;
  if (!weft_tokenizer_split(tokenizer, lend(text), parse_control, answer)) {
    answer.raise(ErrorKind::invalid_input, "cannot tokenize the text");
  }
  for (std::string_view records = answer.text(); !records.empty();) {
    uint32_t header = 0;
    records.remove_prefix(records.copy(reinterpret_cast<char*>(&header), sizeof header));
    const Part part =
        header < kAddedToken ? Part{.word = records.substr(0, header)} : Part{.added_index = header - kAddedToken};
    take(part);
    records.remove_prefix(part.word.size());
  }
}

std::string render_template(std::string_view source, std::string_view variables_json) {
  Answer answer;
  if (!weft_template_render(lend(source), lend(variables_json), format_now, answer)) {
    const bool unreadable = answer.text().starts_with("syntax error");
    answer.raise(unreadable ? ErrorKind::unsupported : ErrorKind::invalid_input, "the chat template failed");
  }
  return std::string(answer.text());
}

std::shared_ptr<const GrammarCompiler> new_grammar_compiler(std::span<const std::string> words, const Encode& encode) {
  std::vector<Bytes> lent(words.size());
  std::ranges::transform(words, lent.begin(), lend);
  Answer answer;
  GrammarCompiler* made = nullptr;
  if (!weft_compiler_new({lent.data(), static_cast<uint32_t>(lent.size()), encode_for_grammar, &encode}, made,
                         answer)) {
    answer.raise(ErrorKind::unsupported, "this tokenizer cannot follow a grammar");
  }
  return {made, weft_compiler_free};
}

OwnedMatcher new_matcher(const GrammarCompiler& compiler, std::string_view grammar_json) {
  Answer answer;
  Matcher* made = nullptr;
  if (!weft_matcher_new(compiler, lend(grammar_json), made, answer)) {
    answer.raise(ErrorKind::invalid_input, "cannot enforce the schema or grammar");
  }
  return {made, weft_matcher_free};
}

OwnedMatcher copy(const Matcher& matcher) { return {weft_matcher_copy(matcher), weft_matcher_free}; }

std::vector<uint32_t> ask(Matcher& matcher, Question question, uint32_t token) {
  Answer answer;
  if (!weft_matcher_ask(matcher, question, token, answer)) {
    answer.raise(ErrorKind::invalid_input, "cannot enforce the schema or grammar");
  }
  std::vector<uint32_t> words(answer.size / sizeof(uint32_t));
  answer.text().copy(reinterpret_cast<char*>(words.data()), answer.size);
  return words;
}

}  // namespace weft::bindings
