#include "webgpu/shader.h"

#include <format>
#include <set>
#include <stdexcept>

namespace weft::gpu {
namespace {

// Removes and returns the first line, with the following ones if it opens a block.
std::string_view take_statement(std::string_view& text) {
  size_t end = 0;
  for (int depth = 0; end < text.size() && (text[end] != '\n' || depth > 0); ++end) {
    depth += (text[end] == '{') - (text[end] == '}');
  }
  const std::string_view statement = text.substr(0, end);
  text.remove_prefix(end);
  return statement;
}

// If `text` starts with `opening`, removes the directive and returns what its parentheses hold.
std::string_view take_directive(std::string_view& text, std::string_view opening) {
  if (!text.starts_with(opening)) return {};
  const size_t close = text.find(')');
  const std::string_view argument = text.substr(opening.size(), close - opening.size());
  text.remove_prefix(close + 1);
  return argument;
}

std::string literal(bool value) { return value ? "true" : "false"; }
std::string literal(uint32_t value) { return std::to_string(value) + "u"; }
std::string literal(float value) { return std::format("{:.9e}f", value); }

class Composer {
 public:
  explicit Composer(const Constants& constants) : constants_(constants) {}

  void import(std::string_view fragment) {
    if (imported_.insert(fragment).second) expand(fragment_source(fragment));
  }

  ComposedShader finish() && {
    for (const auto& [name, value] : constants_) {
      header_ += std::format("const {} = {};\n", name, std::visit([](auto held) { return literal(held); }, value));
    }
    shader_.wgsl = header_ + shader_.wgsl;
    return std::move(shader_);
  }

 private:
  template <class T>
  T constant(std::string_view name) const {
    const auto found = constants_.find(name);
    if (found == constants_.end()) throw std::logic_error(std::format("a kernel needs the constant {}", name));
    return std::get<T>(found->second);
  }

  void expand(std::string_view text) {
    for (size_t start = 0; (start = text.find_first_not_of(" \n")) != std::string_view::npos;) {
      text.remove_prefix(start);
      if (const auto fragment = take_directive(text, "@import("); !fragment.empty()) {
        import(fragment);
      } else if (const auto condition = take_directive(text, "@if("); !condition.empty()) {
        const bool negated = condition.starts_with('!');
        const std::string_view statement = take_statement(text);
        if (constant<bool>(condition.substr(negated)) != negated) expand(statement);
      } else if (const auto loop = take_directive(text, "@unroll("); !loop.empty()) {
        unroll(loop.substr(0, loop.find(',')), loop.substr(loop.find(' ') + 1), take_statement(text));
      } else {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(line.size());
        add_line(line);
      }
    }
  }

  void unroll(std::string_view variable, std::string_view bound, std::string_view block) {
    const uint32_t count = bound[0] <= '9' ? std::stoul(std::string(bound)) : constant<uint32_t>(bound);
    for (uint32_t i = 0; i < count; ++i) {
      shader_.wgsl += std::format("{{ const {} = {}u;\n", variable, i);
      expand(block.substr(block.find('{') + 1));
    }
  }

  void add_line(std::string_view line) {
    if (line.starts_with("//")) return;
    if (line.starts_with("var<storage") || line.starts_with("var<uniform")) {
      const size_t name = line.find('>') + 2;
      shader_.wgsl += std::format("@group(0) @binding({}) ", shader_.layout.size());
      shader_.binding_names.emplace_back(line.substr(name, line.find(':') - name));
      shader_.layout.push_back(line.starts_with("var<uniform")    ? Binding::Access::uniform
                               : line.starts_with("var<storage>") ? Binding::Access::read
                                                                  : Binding::Access::write);
    }
    const bool goes_first = line.starts_with("enable ") || line.starts_with("diagnostic(");
    (goes_first ? header_ : shader_.wgsl).append(line) += '\n';
  }

  const Constants& constants_;
  std::set<std::string_view> imported_;
  std::string header_;
  ComposedShader shader_;
};

}  // namespace

ComposedShader compose(const Shader& shader) {
  Composer composer(shader.constants);
  for (const std::string_view fragment : shader.fragments) composer.import(fragment);
  return std::move(composer).finish();
}

}  // namespace weft::gpu
