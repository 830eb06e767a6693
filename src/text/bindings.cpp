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
bool weft_tokenizer_upgrade(const Bytes& json, Bytes& out);
bool weft_tokenizer_new(const Bytes& json, Tokenizer*& tokenizer, Bytes& out);
void weft_tokenizer_free(Tokenizer* tokenizer);
bool weft_tokenizer_encode(const Tokenizer& tokenizer, const Bytes& text, bool parse_control, Bytes& out);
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

std::string upgrade_tokenizer(std::string_view json) {
  Answer answer;
  if (!weft_tokenizer_upgrade(lend(json), answer)) answer.raise(ErrorKind::unsupported, "cannot load the tokenizer");
  return std::string(answer.text());
}

std::shared_ptr<const Tokenizer> new_tokenizer(std::string_view json) {
  Answer answer;
  Tokenizer* made = nullptr;
  if (!weft_tokenizer_new(lend(json), made, answer)) answer.raise(ErrorKind::corrupt_file, "cannot load the tokenizer");
  return {made, weft_tokenizer_free};
}

std::vector<uint32_t> encode(const Tokenizer& tokenizer, std::string_view text, bool parse_control) {
  Answer answer;
  if (!weft_tokenizer_encode(tokenizer, lend(text), parse_control, answer)) {
    answer.raise(ErrorKind::invalid_input, "cannot tokenize the text");
  }
  std::vector<uint32_t> ids(answer.size / sizeof(uint32_t));
  std::ranges::copy(answer.text(), reinterpret_cast<char*>(ids.data()));
  return ids;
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
