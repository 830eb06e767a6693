#include <array>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "command.h"
#include "files/gguf.h"
#include "files/local_folder.h"
#include "model_path.h"
#include "terminal.h"
#include "text/tokenizer.h"

namespace weft::cli::tokenize_command {
namespace {

struct Arguments {
  std::string model;
  bool chat = false;
  bool render = false;
  bool bos = false;
};

void declare(CLI::App& command, Arguments& arguments) {
  declare_model(command, arguments.model)->required();
  CLI::Option* chat = command.add_flag(
      "--chat", arguments.chat, "Read a JSON array of messages, or an object with `messages` and other variables");
  CLI::Option* render = command.add_flag("--render", arguments.render, "Read a chat, and print its prompt as text");
  command.add_flag("--bos", arguments.bos, "Add what the model expects before raw text")->excludes(chat, render);
}

Tokenizer load_tokenizer(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return Tokenizer::load(LocalFolder(path)).get();
  return Tokenizer::load(read_gguf(LocalFolder(path.parent_path()), path.filename()).get().metadata);
}

std::string read_input() {
  std::string input;
  std::array<char, 65536> block{};
  while (const size_t size = std::fread(block.data(), 1, block.size(), stdin)) {
    input.append(block.data(), size);
    if (input.size() > kMaxTextBytes) fail(ErrorKind::invalid_input, "the input is over {} bytes", kMaxTextBytes);
  }
  if (std::ferror(stdin) != 0) fail(ErrorKind::io, "cannot read the standard input");
  return input;
}

Json parse_chat(std::string_view input) {
  Json chat = parse_json(input, "the chat", ErrorKind::invalid_input);
  return chat.is_array() ? Json{{"messages", chat}} : chat;
}

void run(const Arguments& arguments) {
  const Tokenizer tokenizer = load_tokenizer(model_path(arguments.model, /*weights=*/false));
  const std::string input = read_input();
  if (arguments.render) {
    // A pipe gets the exact bytes, which `print` would make safe for a terminal.
    const std::string prompt = tokenizer.render_chat(parse_chat(input));
    if (is_terminal(stdout)) {
      print(prompt);
    } else if (!(std::cout << prompt << std::flush)) {
      fail(ErrorKind::io, "cannot write the output");
    }
    return;
  }
  const std::vector<Token> tokens =
      arguments.chat ? tokenizer.encode_chat(parse_chat(input)) : tokenizer.encode(input, {.add_bos = arguments.bos});
  std::string text = "[";
  for (const Token token : tokens) text.append(text.size() > 1 ? "," : "").append(std::to_string(token));
  print(text + "]\n");
}

const Command<Arguments> kCommand("tokenize", "Turn standard input into a JSON array of token ids", declare, run);

}  // namespace
}  // namespace weft::cli::tokenize_command
