#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/tool_format.h"
#include "chat/tools.h"

namespace weft::chat {

inline constexpr std::string_view kReasoningStart = "<think>";
inline constexpr std::string_view kReasoningEnd = "</think>";
inline constexpr std::string_view kAfterReasoning = "\n\n";
inline constexpr std::string_view kWhiteSpace = " \t\r\n";

// What a reply is made of: perhaps reasoning, then an answer, tool calls, or both. Its grammar and its parser both
// follow this.
struct ReplyFormat {
  enum class Reasoning : uint8_t { none, possible, begun };  // `begun` by the prompt

  // What `response_format` asks for.
  struct Answer {
    enum class Kind : uint8_t { text, json_schema, regex, lark };
    Kind kind = Kind::text;
    std::string source;
  };

  Reasoning reasoning = Reasoning::none;
  Answer answer;
  ToolChoice choice;
  ToolFormat calls;

  bool has_tools() const { return !choice.tools.empty(); }
  bool constrained() const { return has_tools() || answer.kind != Answer::Kind::text; }
  // Whether calls may come after some text, or only in its stead.
  bool calls_follow_text() const {
    return has_tools() && !choice.required && answer.kind == Answer::Kind::text && !calls.tag().empty();
  }
};

}  // namespace weft::chat
