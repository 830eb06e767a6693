#include "chat/schema.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

namespace weft::chat {
namespace {

// llguidance follows references by recursion, and chains about twice this long overflow a JavaScript engine's stack.
constexpr size_t kMostReferredLevels = 250;
constexpr ptrdiff_t kMostLarkRules = 400;
constexpr ptrdiff_t kMostLarkBrackets = 500;
// It takes quadratic time over one object's properties and one regex's parts.
constexpr size_t kMostMembers = 1000;
constexpr size_t kLongestSourceBytes = 32 << 10;

// How deep schemas are nested in `value`. Also notes the references inside.
size_t levels_of(const Json& value, std::set<std::string>& references, bool lists_properties = false) {
  if (!value.is_structured()) return 0;
  if (value.is_object() && value.size() > kMostMembers) {
    fail(ErrorKind::invalid_input, "an object in the schema has more than {} members", kMostMembers);
  }
  if (value.contains("$ref") && value["$ref"].is_string()) references.insert(value["$ref"].get<std::string>());
  const bool is_schema = value.is_object() && !lists_properties;
  size_t below = 0;
  for (auto member = value.begin(); member != value.end(); ++member) {
    below = std::max(below, levels_of(*member, references, is_schema && member.key() == "properties"));
  }
  return below + (is_schema ? 1 : 0);
}

void check_schema(const Json& schema) {
  std::set<std::string> references;
  levels_of(schema, references);
  size_t levels = 0;
  for (const std::string& reference : references) {
    const Json* target = referred_schema(schema, reference);
    levels += target ? levels_of(*target, references) : kMaxJsonDepth;
    if (levels > kMostReferredLevels) {
      fail(ErrorKind::invalid_input, "what the schema refers to has more than {} levels in all", kMostReferredLevels);
    }
  }
}

// llguidance's formats allow year 0, February 29 in any year, and a leap second in any minute. Validators do not.
void narrow_dates(Json& value) {
  static const std::string kFourth = "(0[48]|[2468][048]|[13579][26])";
  static const std::string kDay = "^(([1-9]...|.[1-9]..|..[1-9].|...[1-9])-((1.|0[^2])-..|02-([01].|2[^9]))|(.." +
                                  kFourth + "|" + kFourth + "00)-02-29)";
  if (!value.is_structured()) return;
  if (value.contains("format") && !value.contains("pattern")) {
    if (value["format"] == "date") value["pattern"] = kDay;
    if (value["format"] == "date-time") value["pattern"] = kDay + ".{7}[0-5]";
    if (value["format"] == "time") value["pattern"] = "^.{6}[0-5]";
  }
  for (auto member = value.begin(); member != value.end(); ++member) {
    if (value.is_array() || (member.key() != "const" && member.key() != "enum")) narrow_dates(*member);
  }
}

}  // namespace

const Json* referred_schema(const Json& root, const Json& reference) {
  try {
    return &root.at(Json::json_pointer(reference.get<std::string>().substr(1)));
  } catch (const std::exception&) {
    return nullptr;
  }
}

Json enforceable_schema(std::string_view source, bool strict) {
  Json schema = parse_json(source, "a schema", ErrorKind::invalid_input);
  check_schema(schema);
  narrow_dates(schema);
  // Fixed spacing leaves a model no endless white space to fall into, and lets keys be forced.
  schema["x-guidance"] = {
      {"whitespace_flexible", false}, {"item_separator", ", "}, {"key_separator", ": "}, {"lenient", !strict}};
  return schema;
}

void check_source(std::string_view source, bool is_lark) {
  if (source.size() > kLongestSourceBytes) fail(ErrorKind::invalid_input, "a regex or grammar may have at most 32 KiB");
  const auto count = [&](char character) { return std::ranges::count(source, character); };
  if (is_lark && (count(':') > kMostLarkRules || count('(') + count('[') > kMostLarkBrackets)) {
    fail(ErrorKind::invalid_input, "a grammar may have at most {} rules and {} pairs of brackets", kMostLarkRules,
         kMostLarkBrackets);
  }
}

}  // namespace weft::chat
