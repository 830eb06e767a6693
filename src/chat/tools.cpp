#include "chat/tools.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "chat/schema.h"

namespace weft::chat {
namespace {

// OpenAI's limits.
constexpr size_t kMostTools = 128;
constexpr size_t kLongestName = 64;
// Each parameter gets a copy of the tool's definitions, and each may refer to all of them.
constexpr size_t kMostParameters = 256;
constexpr size_t kLongestSchemaBytes = 256 << 10;
constexpr int kMostBranches = 256;

// Sorts the alternatives of a parameter's schema into strings and the rest.
class Branches {
 public:
  Branches(const Json& root, const Json& schema) : root_(root) { add(schema); }

  void describe(ToolParameter& parameter) const {
    using Kind = ToolParameter::Kind;
    if (untyped_) {
      parameter.kind = Kind::any;
    } else if (!any_string_ && strings_.empty()) {
      parameter.kind = Kind::json;
    } else {
      parameter.kind = null_ ? Kind::text_or_null : Kind::text;
      if (!any_string_) parameter.choices = strings_;
    }
    if (parameter.kind != Kind::json) parameter.unenforced = unenforced_;
  }

 private:
  void add(const Json& schema) {
    if (++count_ > kMostBranches || !schema.is_object()) return give_up(schema == true ? "" : "anyOf");
    if (schema.contains("const")) return add_value(schema["const"]);
    if (schema.contains("enum")) {
      for (const Json& value : schema["enum"]) add_value(value);
      return;
    }
    if (schema.contains("$ref")) {
      const Json* target = referred_schema(root_, schema["$ref"]);
      return target ? add(*target) : give_up("$ref");
    }
    for (const char* keyword : {"minLength", "maxLength", "pattern", "format", "not"}) {
      if (schema.contains(keyword)) unenforced_ = keyword;
    }
    for (const std::string keyword : {"anyOf", "oneOf", "allOf"}) {
      if (!schema.contains(keyword)) continue;
      if (keyword != "anyOf" && schema[keyword].size() > 1) unenforced_ = keyword;
      for (const Json& branch : schema[keyword]) add(branch);
      return;
    }
    if (!schema.contains("type")) return give_up(schema.contains("properties") ? "properties" : "");
    for (const Json& type : schema["type"]) {  // a lone value iterates as itself
      any_string_ |= type == "string";
      null_ |= type == "null";
    }
  }

  void add_value(const Json& value) {
    if (value.is_string()) strings_.push_back(value.get<std::string>());
    null_ |= value.is_null();
  }

  void give_up(std::string_view keyword) {
    untyped_ = true;
    if (!keyword.empty()) unenforced_ = keyword;
  }

  const Json& root_;
  std::vector<std::string> strings_;
  std::string unenforced_;
  bool any_string_ = false, null_ = false, untyped_ = false;
  int count_ = 0;
};

std::vector<ToolParameter> parameters_of(const Json& schema) {
  std::vector<ToolParameter> parameters;
  const Json required = schema.value("required", Json::array());
  for (const auto& [name, own] : schema["properties"].get_ref<const Json::object_t&>()) {
    ToolParameter parameter{.name = name, .required = std::count(required.begin(), required.end(), name) > 0};
    Branches(schema, own).describe(parameter);
    if (parameter.kind == ToolParameter::Kind::json) {
      Json whole = own;
      const bool refers = own.dump().find("\"$ref\"") != std::string::npos;
      for (const char* key : {"$defs", "definitions"}) {
        if (refers && schema.contains(key)) whole[key] = schema[key];
      }
      parameter.schema = whole.dump();
    }
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

std::string function_name(Parameters& function) {
  const std::string name = function.string("name").value_or("");
  if (name.empty() || name.size() > kLongestName || !std::ranges::all_of(name, is_name_character)) {
    function.reject("name", "1 to 64 letters, digits, underscores, dots and dashes");
  }
  return name;
}

Parameters function_of(Parameters holder) {
  if (holder.required("type") != "function") holder.refuse("type", "must be \"function\"");
  return {holder.required("function"), holder.path("function")};
}

Tool read_tool(const Json& value, size_t index) {
  Parameters function = function_of({value, "tools[" + std::to_string(index) + "]"});
  Tool tool{.name = function_name(function), .strict = function.boolean("strict").value_or(false)};
  const Json* given = function.find("parameters");
  Json schema = given ? *given : Json::object();
  if (!schema.is_object() || *schema.emplace("type", "object").first != "object") {
    function.reject("parameters", "the JSON schema of an object");
  }
  // Arguments that were not declared are of no use to a function.
  tool.composed =
      schema.contains("$ref") || schema.contains("allOf") || schema.contains("anyOf") || schema.contains("oneOf");
  if (!tool.composed) schema.emplace("additionalProperties", false);
  const Json& properties = *schema.emplace("properties", Json::object()).first;
  if (!properties.is_object() || properties.size() > kMostParameters) {
    function.reject("parameters", "a schema whose properties are an object of at most 256");
  }
  tool.schema = schema.dump();
  if (tool.schema.size() > kLongestSchemaBytes) function.reject("parameters", "at most 256 KiB");
  tool.parameters = parameters_of(schema);
  return tool;
}

}  // namespace

bool is_name_character(char character) {
  return is_alphanumeric(character) || character == '_' || character == '-' || character == '.';
}

ToolChoice read_tools(Parameters& request) {
  ToolChoice choice{.parallel = request.boolean("parallel_tool_calls").value_or(true)};
  if (const Json* tools = request.find("tools")) {
    if (!tools->is_array() || tools->size() > kMostTools) request.reject("tools", "an array of at most 128 tools");
    for (const Json& value : *tools) {
      Tool tool = read_tool(value, choice.tools.size());
      if (std::ranges::count(choice.tools, tool.name, &Tool::name) > 0) request.reject("tools", "of different names");
      choice.tools.push_back(std::move(tool));
    }
  }
  const Json* wanted = request.find("tool_choice");
  if (!wanted || *wanted == "auto") return choice;
  if (*wanted == "none") return {};
  if (wanted->is_object()) {
    Parameters function = function_of({*wanted, "tool_choice"});
    const std::string name = function_name(function);
    std::erase_if(choice.tools, [&](const Tool& tool) { return tool.name != name; });
    choice.parallel = false;
  } else if (*wanted != "required") {
    request.reject("tool_choice", "none, auto, required or a function");
  }
  if (choice.tools.empty()) request.reject("tool_choice", "something that is in tools");
  choice.required = true;
  return choice;
}

}  // namespace weft::chat
