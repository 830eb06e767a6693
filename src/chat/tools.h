#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "chat/parameters.h"

namespace weft::chat {

// A parameter, for formats that write each between tags and leave strings unquoted.
struct ToolParameter {
  enum class Kind : uint8_t {
    json,  // never a string
    text,
    text_or_null,
    any,  // JSON if it reads as that, or else a string
  };

  std::string name;
  bool required = false;
  Kind kind = Kind::any;
  std::string schema;                // as JSON, with the definitions that it may refer to
  std::vector<std::string> choices;  // the only strings allowed, if there are any
  std::string unenforced;            // a keyword that cannot be enforced on unquoted text
};

struct Tool {
  std::string name;
  std::string schema;  // of its arguments, as JSON
  bool strict = false;
  bool composed = false;  // of other schemas, so that `parameters` does not list them all
  std::vector<ToolParameter> parameters;
};

// The tools that a reply may call.
struct ToolChoice {
  std::vector<Tool> tools;
  bool required = false;
  bool parallel = true;
};

// From `tools`, `tool_choice` and `parallel_tool_calls`.
ToolChoice read_tools(Parameters& request);

bool is_name_character(char character);

}  // namespace weft::chat
