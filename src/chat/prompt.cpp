#include "chat/prompt.h"

#include <limits>
#include <nlohmann/json.hpp>

namespace weft::chat {
namespace {

std::string text_of_part(const Json& value, std::string path) {
  Parameters part(value, std::move(path));
  if (part.required("type") != "text") fail(ErrorKind::unsupported, "{} must be \"text\"", part.path("type"));
  if (auto text = part.string("text")) return std::move(*text);
  part.reject("text", "a string");
}

std::string text_of_message(Parameters& message) {
  const Json& content = message.required("content");
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_array()) message.reject("content", "a string or an array of parts");
  std::string text;
  for (size_t i = 0; i < content.size(); ++i) {
    if (i > 0) text += '\n';
    text += text_of_part(content[i], message.path("content") + "[" + std::to_string(i) + "]");
  }
  return text;
}

Json template_message(const Json& value, size_t index) {
  Parameters message(value, "messages[" + std::to_string(index) + "]");
  const std::string role = message.string("role").value_or("");
  if (role == "tool" || role == "function") {
    fail(ErrorKind::unsupported, "{} \"{}\" is not supported", message.path("role"), role);
  }
  if (role != "system" && role != "developer" && role != "user" && role != "assistant") {
    message.reject("role", "system, developer, user or assistant");
  }
  message.refuse_unless("tool_calls", "[[]]");
  message.refuse_unless("annotations", "[[]]");
  Json result;
  result["role"] = role == "developer" ? "system" : role;
  result["content"] = text_of_message(message);
  if (auto name = message.string("name")) result["name"] = std::move(*name);
  message.refuse_others();
  return result;
}

}  // namespace

std::vector<Token> text_prompt(const Engine& engine, Parameters& request) {
  const Json* prompt = &request.required("prompt");
  if (prompt->is_array() && !prompt->empty() && (prompt->front().is_string() || prompt->front().is_array())) {
    if (prompt->size() > 1) fail(ErrorKind::unsupported, "prompt as a batch is not supported; send one request each");
    prompt = &prompt->front();
  }
  if (prompt->is_string()) return engine.encode_prompt(prompt->get_ref<const std::string&>());

  const auto is_token = [](const Json& id) {
    return id.is_number_integer() && id.get<uint64_t>() <= std::numeric_limits<Token>::max();
  };
  if (!prompt->is_array() || !std::all_of(prompt->begin(), prompt->end(), is_token)) {
    request.reject("prompt", "a string or an array of token ids");
  }
  return prompt->get<std::vector<Token>>();
}

std::vector<Token> chat_prompt(const Engine& engine, Parameters& request) {
  const Json& messages = request.required("messages");
  if (!messages.is_array() || messages.empty()) request.reject("messages", "an array of at least one message");
  Json chat = Json::object();
  if (const Json* switches = request.find("chat_template_kwargs")) {
    if (!switches->is_object() || switches->contains("messages")) {
      request.reject("chat_template_kwargs", "an object without messages");
    }
    chat = *switches;
  }
  Json& turns = chat["messages"];
  for (size_t i = 0; i < messages.size(); ++i) turns.push_back(template_message(messages[i], i));
  return engine.tokenizer().encode_chat(chat);
}

}  // namespace weft::chat
