#pragma once

#include <string_view>

#include "base/json.h"

// Prepares what users give as constraints for llguidance.
namespace weft::chat {

// What a `$ref` such as "#/$defs/a" points to, or null.
const Json* referred_schema(const Json& root, const Json& reference);

// The schema with the settings to compile it by. Unless `strict`, those skip keywords that cannot be enforced.
// Throws if it is too large.
Json enforceable_schema(std::string_view source, bool strict);

// Throws if a regex or a Lark grammar is too large.
void check_source(std::string_view source, bool is_lark);

}  // namespace weft::chat
