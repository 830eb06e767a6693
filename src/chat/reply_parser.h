#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "chat/reply_format.h"

namespace weft::chat {

// A message, or what some text adds to one.
struct Delta {
  struct Call {
    uint32_t index;
    std::string name;       // only where the call starts
    std::string arguments;  // JSON, once all its pieces are joined
  };

  std::string reasoning;
  std::string content;
  std::vector<Call> calls;
};

// Sorts a reply's text into reasoning, content and tool calls as it comes, however it is split. Calls are well formed
// because the reply's grammar made them so.
class ReplyParser {
 public:
  // The format must outlive this.
  explicit ReplyParser(const ReplyFormat& format);

  void push(std::string_view text, Delta& delta);
  // Adds what was held back because a marker might have started there.
  void finish(Delta& delta);

  // Whether the text so far ends with whole calls.
  bool ends_with_calls() const;

 private:
  enum class State : uint8_t {
    start,
    reasoning_start,
    reasoning,
    after_reasoning,
    answer_start,
    content,
    after_tag,
    name,
    after_name,
    json_arguments,
    next_part,
    key,
    value,
  };
  enum class Match : uint8_t { no, not_yet, yes };

  // Each of these returns false if it needs more text.
  bool step(Delta& delta);
  bool branch(std::string_view marker, State if_found, State if_not);
  bool read_name(Delta& delta);
  bool read_next_part(Delta& delta);
  bool read_key(Delta& delta);
  bool read_value(Delta& delta);
  bool read_json(std::string_view end, Delta& delta);
  // Moves text to `out` until `marker`, which is dropped, as is any white space before it if `trims`.
  bool move_until(std::string_view marker, bool trims, std::string& out);

  Match skip(std::string_view marker);
  std::string& arguments(Delta& delta) const;

  const ReplyFormat& format_;
  State state_;
  std::string pending_;
  bool ended_ = false;
  size_t newlines_skipped_ = 0;

  uint32_t calls_ = 0;
  const Tool* tool_ = nullptr;
  bool has_arguments_ = false;
  ToolParameter::Kind kind_{};
  std::string held_;  // of a key, or of a value whose type is not known yet
  int depth_ = 0;
  bool in_string_ = false, escaped_ = false;
};

}  // namespace weft::chat
