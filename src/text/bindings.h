#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// The Rust crates `tokenizers` and `minijinja`, through the C interface in rust/src/lib.rs. Failures throw.
namespace weft::bindings {

struct Tokenizer;

// Rewrites a tokenizer.json in the newest format, which is the only one that `new_tokenizer` reads.
std::string upgrade_tokenizer(std::string_view json);
std::shared_ptr<const Tokenizer> new_tokenizer(std::string_view json);
std::vector<uint32_t> encode(const Tokenizer& tokenizer, std::string_view text, bool parse_control);

std::string render_template(std::string_view source, std::string_view variables_json);

}  // namespace weft::bindings
