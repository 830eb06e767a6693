#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// The Rust crates `tokenizers` and `minijinja`, through the C interface in rust/src/lib.rs. Failures throw.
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

}  // namespace weft::bindings
