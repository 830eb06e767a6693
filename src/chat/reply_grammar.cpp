#include "chat/reply_grammar.h"

#include <nlohmann/json.hpp>

#include "chat/schema.h"
#include "text/grammar.h"

namespace weft::chat {
namespace {

std::string quoted_text(std::string_view text) { return Json(text).dump(); }

// Writes a grammar in llguidance's dialect of Lark. Each method returns an expression.
class Writer {
 public:
  Writer(const Tokenizer& tokenizer, const ReplyFormat& format) : tokenizer_(tokenizer), format_(format) {}

  std::string source() {
    const std::string start = reasoning() + " (" + body() + ")";
    grammars_.insert(grammars_.begin(), Json{{"lark_grammar", "start: " + start + "\nANY: /(?s:.*)/\n" + rules_}});
    return Json{{"grammars", grammars_}}.dump();
  }

  std::string reasoning() {
    if (format_.reasoning == ReplyFormat::Reasoning::none) return "";
    const std::string rest = text_through("ANY", kReasoningEnd) + " " + literal(kAfterReasoning);
    return format_.reasoning == ReplyFormat::Reasoning::begun ? rest
                                                              : "(" + literal(kReasoningStart) + " " + rest + ")?";
  }

  const std::vector<Token>& controls() const { return controls_; }

 private:
  std::string body() {
    if (!format_.has_tools()) return answer();
    const std::string_view opening = format_.calls.opening, tag = format_.calls.tag();
    if (format_.choice.required) return calls(opening);
    if (format_.answer.kind != ReplyFormat::Answer::Kind::text) return answer() + " | " + calls(opening);
    std::string text = "ANY";
    if (format_.reasoning == ReplyFormat::Reasoning::possible) text = not_starting(text, kReasoningStart);
    if (!format_.calls_follow_text()) return not_starting(text, opening) + " | " + calls(opening);
    const std::string alone = is_control(tag) ? without(text, tag) : text;
    return alone + " | " + text_through(text, tag) + " " + calls(opening.substr(tag.size()));
  }

  std::string answer() {
    using Kind = ReplyFormat::Answer::Kind;
    const std::string& source = format_.answer.source;
    if (format_.answer.kind == Kind::json_schema) return json(source, true);
    check_source(source, format_.answer.kind == Kind::lark);
    if (format_.answer.kind == Kind::lark) return subgrammar("lark_grammar", source);
    return subgrammar("lark_grammar", "start: /" + escape_regex(source) + "/");
  }

  std::string calls(std::string_view opening) {
    std::string any;
    for (const Tool& tool : format_.choice.tools) {
      any += (any.empty() ? "" : " | ") + literal(tool.name + format_.calls.after_name) + " " +
             (format_.calls.tagged ? tagged_arguments(tool) : json(tool.schema, tool.strict));
    }
    const std::string call = rule("call", any);
    const bool several = format_.choice.parallel && !format_.calls.between.empty();
    const std::string more = several ? " (" + literal(format_.calls.between) + " " + call + ")* " : " ";
    return literal(opening) + " " + call + more + literal(format_.calls.closing);
  }

  std::string tagged_arguments(const Tool& tool) {
    if (tool.composed) {
      fail(ErrorKind::unsupported, "this model needs the parameters of the tool {} as plain properties", tool.name);
    }
    std::string all;
    for (const ToolParameter& parameter : tool.parameters) {
      if (tool.strict && !parameter.unenforced.empty()) {
        fail(ErrorKind::unsupported,
             "cannot enforce {} on {} of the strict tool {}: this model writes strings unquoted", parameter.unenforced,
             parameter.name, tool.name);
      }
      all += " (" + literal(format_.calls.before_key + parameter.name + format_.calls.after_key) + " (" +
             tagged_value(parameter, tool.strict) + (parameter.required ? "))" : "))?");
    }
    return all;
  }

  std::string tagged_value(const ToolParameter& parameter, bool strict) {
    const std::string& end = format_.calls.after_value;
    if (parameter.kind == ToolParameter::Kind::json) return json(parameter.schema, strict) + " " + literal(end);
    if (parameter.choices.empty()) return text_through("ANY", end);
    std::string any = parameter.kind == ToolParameter::Kind::text_or_null ? literal("null" + end) : "";
    for (const std::string& choice : parameter.choices) any += (any.empty() ? "" : " | ") + literal(choice + end);
    return any;
  }

  std::string json(std::string_view source, bool strict) {
    return subgrammar("json_schema", enforceable_schema(source, strict));
  }

  // Control tokens have no text to a grammar, and go by their ids.
  std::string literal(std::string_view text) {
    std::string expression;
    for (const Token token : tokenizer_.encode(text)) {
      const size_t at = tokenizer_.is_control(token) ? text.find(tokenizer_.bytes(token)) : std::string_view::npos;
      if (at == std::string_view::npos) continue;
      expression += (at > 0 ? quoted_text(text.substr(0, at)) : "") + " <[" + std::to_string(token) + "]> ";
      text.remove_prefix(at + tokenizer_.bytes(token).size());
      controls_.push_back(token);
    }
    return text.empty() ? expression : expression + quoted_text(text);
  }

  bool is_control(std::string_view marker) { return literal(marker).starts_with(" <["); }

  // Text up to and with the first `marker`.
  std::string text_through(const std::string& text, std::string_view marker) {
    if (is_control(marker)) return without(text, marker) + " " + literal(marker);
    return rule("through", rule("TEXT", text + " " + quoted_text(marker)), "[lazy]");
  }

  std::string without(const std::string& text, std::string_view marker) {
    return rule("TEXT", text + " & ~(ANY " + quoted_text(marker) + " ANY)");
  }

  // A reply's first space may be dropped before it is parsed.
  std::string not_starting(const std::string& text, std::string_view marker) {
    return rule("TEXT", text + " & ~(\" \"? " + quoted_text(marker) + " ANY)");
  }

  static std::string escape_regex(std::string_view regex) {
    std::string escaped;
    bool after_backslash = false;
    for (const char c : regex) {
      if (!after_backslash && (c == '/' || c == '\n' || c == '\r')) escaped += '\\';
      escaped += c == '\n' ? 'n' : c == '\r' ? 'r' : c;
      after_backslash = c == '\\' && !after_backslash;
    }
    return escaped;
  }

  std::string rule(const std::string& stem, const std::string& expression, const char* attributes = "") {
    std::string name = stem + "_" + std::to_string(++rule_count_);
    rules_ += name + attributes + ": " + expression + "\n";
    return name;
  }

  std::string subgrammar(const char* kind, Json source) {
    const std::string name = "part_" + std::to_string(grammars_.size());
    grammars_.push_back({{"name", name}, {kind, std::move(source)}});
    return "@" + name;
  }

  const Tokenizer& tokenizer_;
  const ReplyFormat& format_;
  std::string rules_;
  size_t rule_count_ = 0;
  Json grammars_ = Json::array();
  std::vector<Token> controls_;
};

}  // namespace

void apply_format(const Tokenizer& tokenizer, const ReplyFormat& format, Request& request) {
  Writer writer(tokenizer, format);
  if (format.constrained()) {
    request.grammar = std::make_shared<Grammar>(tokenizer, writer.source());
  } else {
    writer.reasoning();
  }
  request.shown_controls = writer.controls();
  // A space that a grammar asks for belongs to the text.
  if (format.answer.kind != ReplyFormat::Answer::Kind::text) request.starts_text = false;
}

}  // namespace weft::chat
