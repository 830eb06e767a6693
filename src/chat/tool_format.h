#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "text/tokenizer.h"

namespace weft::chat {

// How a model writes tool calls:
//
//   calls     = opening call {between call} closing
//   call      = NAME after_name arguments
//   arguments = a JSON object, or if `tagged` {before_key KEY after_key VALUE after_value}
struct ToolFormat {
  std::string opening, after_name, closing;
  std::string between;  // empty if the model makes one call at a time
  bool tagged = false;
  std::string before_key, after_key, after_value;

  // The tag that `opening` starts with, such as "<tool_call>". Without one, calls are known only at a reply's start.
  std::string_view tag() const;
};

// Learns the format by having the chat template write some calls, so no list of models is kept. `switches` are the
// template's other variables. Empty if the template does not show tools, or writes calls in some other way.
std::optional<ToolFormat> find_tool_format(const Tokenizer& tokenizer, const Json& switches);

// For all other models: moves a chat's tools, calls and results into its messages' text, and returns the format used.
ToolFormat write_tools_as_text(Json& chat);

}  // namespace weft::chat
