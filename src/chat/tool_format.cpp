#include "chat/tool_format.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "chat/reply_format.h"
#include "chat/tools.h"
#include "text/utf8.h"

namespace weft::chat {
namespace {

constexpr std::string_view kProbeTools = R"([{"type": "function", "function": {
  "name": "probe_name", "description": "probe_description", "parameters": {"type": "object", "properties": {
    "probe_key1": {"type": "string", "description": "a"}, "probe_key2": {"type": "string", "description": "b"}},
    "required": ["probe_key1", "probe_key2"]}}}])";
constexpr std::string_view kProbeCall = R"({"id": "call00001", "type": "function", "function": {
  "name": "probe_name", "arguments": {"probe_key1": "probe_value1", "probe_key2": "probe_value2"}}})";

// Removes and returns what comes before `marker`, and removes that too.
std::string cut(std::string_view& text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) fail(ErrorKind::unsupported, "the template does not write {}", marker);
  const std::string_view before = text.substr(0, at);
  text.remove_prefix(at + marker.size());
  return std::string(before);
}

bool remove_suffix(std::string& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

class Probe {
 public:
  Probe(const Tokenizer& tokenizer, Json switches) : tokenizer_(tokenizer), chat_(std::move(switches)) {
    chat_["tools"] = parse_json(kProbeTools, "a probe");
    chat_["add_generation_prompt"] = false;
    plain_ = render({{"role", "assistant"}, {"content", "probe_content"}});
    std::string_view rest = plain_;
    cut(rest, "probe_description");
    cut(rest, "probe_content");
    end_of_turn_ = rest;
  }

  // The part of a chat that a model would write to make this many calls.
  std::string calls(size_t count) {
    const std::string whole = render(
        {{"role", "assistant"}, {"content", ""}, {"tool_calls", Json(count, parse_json(kProbeCall, "a probe"))}});
    std::string text(std::ranges::mismatch(whole, plain_).in1, whole.end());
    if (const size_t at = text.find(kReasoningEnd); at != std::string::npos) text.erase(0, at + kReasoningEnd.size());
    remove_suffix(text, end_of_turn_);
    for (const Token stop : tokenizer_.stop_tokens())
      text.resize(std::min(text.size(), text.find(tokenizer_.bytes(stop))));
    return std::string(trim(text));
  }

 private:
  std::string render(Json reply) {
    chat_["messages"] = Json::array({{{"role", "user"}, {"content", "?"}}, std::move(reply)});
    return tokenizer_.render_chat(chat_);
  }

  const Tokenizer& tokenizer_;
  Json chat_;
  std::string plain_, end_of_turn_;
};

// Reads one call, and leaves `text` at what follows its arguments.
ToolFormat read_call(std::string_view& text) {
  ToolFormat format{.opening = cut(text, "probe_name"), .after_name = cut(text, "probe_key1")};
  const std::string after_key = cut(text, "probe_value1");
  const std::string between_values = cut(text, "probe_key2");
  cut(text, "probe_value2");
  const size_t brace = format.after_name.rfind('{');
  if (brace != std::string::npos && format.after_name.ends_with('"')) {
    format.after_name.resize(brace);
    cut(text, "}");
    return format;
  }
  // What comes before both keys belongs to keys. Any other split would spell the same texts.
  auto shared = std::mismatch(between_values.rbegin(), between_values.rend(), format.after_name.rbegin(),
                              format.after_name.rend())
                    .first.base();
  shared = std::find_if_not(shared, between_values.end(), is_continuation_byte);
  format.tagged = true;
  format.before_key.assign(shared, between_values.end());
  format.after_key = after_key;
  format.after_value.assign(between_values.begin(), shared);
  remove_suffix(format.after_name, format.before_key);
  if (format.before_key.empty() || after_key.empty() || format.after_value.find('<') == std::string::npos ||
      !cut(text, format.after_value).empty()) {
    fail(ErrorKind::unsupported, "the template writes arguments neither as JSON nor between tags");
  }
  return format;
}

std::string between_calls(Probe& probe) {
  try {
    const std::string two = probe.calls(2);
    std::string_view rest = two;
    read_call(rest);
    return read_call(rest).opening;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::string_view ToolFormat::tag() const {
  if (!opening.starts_with('<') && !opening.starts_with('[')) return {};
  const size_t end = opening.find(opening[0] == '<' ? '>' : ']');
  if (end == std::string::npos) return opening[0] == '<' ? opening : std::string_view();
  return std::string_view(opening).substr(0, end + 1);
}

std::optional<ToolFormat> find_tool_format(const Tokenizer& tokenizer, const Json& switches) {
  try {
    Probe probe(tokenizer, switches);
    const std::string one = probe.calls(1);
    std::string_view rest = one;
    ToolFormat format = read_call(rest);
    format.closing = rest;
    format.between = between_calls(probe);
    const std::string after_name = format.after_name + format.before_key;
    const bool names_twice = (after_name + format.closing).find("probe_name") != std::string::npos;
    if (format.opening.empty() || after_name.empty() || is_name_character(after_name[0]) || names_twice)
      return std::nullopt;
    return format;
  } catch (const Error&) {
    return std::nullopt;
  }
}

ToolFormat write_tools_as_text(Json& chat) {
  ToolFormat format{
      .opening = "<tool_call>\n{\"name\": \"", .after_name = "\", \"arguments\": ", .closing = "}\n</tool_call>"};
  format.between = format.closing + "\n" + format.opening;

  Json messages = Json::array();
  const auto add = [&](const std::string& role, const std::string& text, bool joins) {
    if (!joins) messages.push_back({{"role", role}, {"content", ""}});
    auto& content = messages.back()["content"].get_ref<std::string&>();
    content += (content.empty() ? "" : "\n") + text;
  };
  std::string last_role;
  for (const Json& message : chat["messages"]) {
    const auto role = message["role"].get<std::string>();
    const auto content = message["content"].get<std::string>();
    if (role == "tool") {
      add("user", "<tool_response>\n" + content + "\n</tool_response>", last_role == "tool");
    } else {
      messages.push_back(message);
      messages.back().erase("tool_calls");
    }
    for (const Json& call : message.value("tool_calls", Json::array())) {
      const Json& function = call["function"];
      add(role,
          format.opening + function["name"].get<std::string>() + format.after_name + function["arguments"].dump() +
              format.closing,
          true);
    }
    last_role = role;
  }

  if (chat.contains("tools")) {
    std::string guide = "You may call these functions:\n<tools>\n";
    for (const Json& tool : chat["tools"]) guide += tool["function"].dump() + "\n";
    guide += "</tools>\nWrite each call like this:\n" + format.opening + "NAME" + format.after_name + "{...}" +
             format.closing;
    if (messages[0]["role"] == "system") {
      messages[0]["content"].get_ref<std::string&>() += "\n\n" + guide;
    } else {
      messages.insert(messages.begin(), Json{{"role", "system"}, {"content", guide}});
    }
    chat.erase("tools");
  }
  chat["messages"] = std::move(messages);
  return format;
}

}  // namespace weft::chat
