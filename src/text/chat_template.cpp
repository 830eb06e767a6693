#include "text/chat_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "text/bindings.h"

namespace weft {
namespace {

constexpr size_t kMaxTemplateBytes = size_t{1} << 20U;

constexpr std::string_view kTranscript = R"(
{%- if tools %}{{ raise_exception('this model has no chat template, so it cannot use tools') }}{% endif %}
{%- for message in messages %}
  {%- if message.role != 'system' %}{{ message.role | capitalize }}: {% endif %}
  {%- if message.content is string %}{{ message.content }}
  {%- else %}{{ (message.content or []) | map(attribute='text') | join }}{% endif %}
  {{- '\n\n' if message.role == 'system' else '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}Assistant:{% endif %})";

// transformers' `generation` block only marks text for training. It renders as a `with` block does.
std::string replace_generation_tags(std::string_view source) {
  constexpr std::string_view kTag = "generation";
  constexpr std::string_view kPadding = " \t\n-+";
  std::string result;
  for (size_t at = 0; (at = source.find(kTag)) != std::string_view::npos;) {
    std::string_view before = source.substr(0, at);
    result += before;
    source.remove_prefix(at + kTag.size());
    if (before.ends_with("end")) before.remove_suffix(3);
    const bool opened = before.substr(0, before.find_last_not_of(kPadding) + 1).ends_with("{%");
    const bool closed = source.substr(std::min(source.find_first_not_of(kPadding), source.size())).starts_with("%}");
    result += opened && closed ? "with" : kTag;
  }
  return result.append(source);
}

std::string prepare(std::string_view source) {
  return replace_generation_tags(replace_all(replace_all(without_byte_order_mark(source), "\r\n", "\n"), "\r", "\n"));
}

void check_messages(const Json& chat) {
  const auto messages = chat.find("messages");
  if (messages == chat.end() || !messages->is_array() || messages->empty()) {
    fail(ErrorKind::invalid_input, "a chat needs an array of at least one message");
  }
  for (size_t i = 0; i < messages->size(); ++i) {
    const Json& message = (*messages)[i];
    if (!message.contains("role") || !message["role"].is_string()) {
      fail(ErrorKind::invalid_input, "message {} of the chat has no role", i);
    }
  }
}

}  // namespace

ChatTemplate::ChatTemplate(const Vocabulary& vocabulary) : transcript_(!vocabulary.chat_templates.contains("default")) {
  for (const auto& [role, token] : vocabulary.roles) special_tokens_[role] = vocabulary.texts[token];
  for (const auto& [name, source] : vocabulary.chat_templates) sources_[name] = prepare(source);
  if (transcript_) {
    const bool add_bos = vocabulary.role("bos_token") && !vocabulary.before_text.empty();
    sources_["default"] = std::string(add_bos ? "{{ bos_token }}" : "").append(kTranscript);
  }
}

bool ChatTemplate::mentions(std::string_view text) const {
  return std::ranges::any_of(sources_, [&](const auto& named) { return named.second.find(text) != std::string::npos; });
}

std::string ChatTemplate::render(const Json& chat) const {
  check_messages(chat);
  Json variables = chat;
  for (const auto& [role, text] : special_tokens_) variables.emplace(role, text);
  variables.emplace("add_generation_prompt", true);
  variables.emplace("tools", nullptr);
  variables.emplace("documents", nullptr);

  const bool use_tools = !variables["tools"].is_null() && sources_.contains("tool_use");
  const std::string& source = sources_.at(use_tools ? "tool_use" : "default");
  if (source.size() > kMaxTemplateBytes) {
    fail(ErrorKind::unsupported, "the chat template is over {} bytes", kMaxTemplateBytes);
  }
  try {
    return bindings::render_template(source, variables.dump());
  } catch (const Json::type_error&) {
    fail(ErrorKind::invalid_input, "the chat is not valid UTF-8");
  }
}

}  // namespace weft
