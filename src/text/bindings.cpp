#include "text/bindings.h"

#include <algorithm>
#include <ctime>

#include "base/error.h"

namespace weft::bindings {

struct Bytes {
  const char* data = nullptr;
  size_t size = 0;
};

extern "C" {
using FormatNow = size_t (*)(char* out, size_t capacity, const char* format);
void weft_bytes_free(const Bytes& bytes);
bool weft_tokenizer_new(const Bytes& json, Tokenizer*& tokenizer, Bytes& out);
void weft_tokenizer_free(Tokenizer* tokenizer);
bool weft_tokenizer_split(const Tokenizer& tokenizer, const Bytes& text, bool parse_control, Bytes& out);
bool weft_template_render(const Bytes& source, const Bytes& variables, FormatNow format_now, Bytes& out);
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
    std::string cause(text());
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

}  // namespace weft::bindings
