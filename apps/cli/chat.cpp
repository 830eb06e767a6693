#include <iostream>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "engine_flags.h"
#include "line_editor.h"
#include "reply.h"
#include "terminal.h"
#include "text_input.h"

namespace weft::cli::chat_command {
namespace {

// Old turns are dropped to leave this much room for a reply, or a quarter of a small context.
constexpr uint32_t kReplyRoomTokens = 1024;

struct Arguments {
  std::string model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  std::optional<std::string> system;
  std::optional<uint32_t> max_tokens;
  LoadOptions load;
  SamplingFlags sampling;
};

void declare(CLI::App& command, Arguments& arguments) {
  declare_model(command, arguments.model)->capture_default_str();
  command.add_option("--system", arguments.system, "A system prompt");
  command.add_option("-n,--max-tokens", arguments.max_tokens, "The most tokens in a reply");
  declare_engine(command, arguments.load);
  arguments.sampling.declare(command);
}

class Conversation {
 public:
  Conversation(Engine engine, const Arguments& arguments) : engine_(std::move(engine)), arguments_(arguments) {}

  void clear() { turns_.clear(); }

  // If it throws, the conversation is as it was.
  void answer(const std::string& question) {
    const uint32_t context = engine_.info().context;
    const uint32_t room = std::min({kReplyRoomTokens, context / 4, arguments_.max_tokens.value_or(context)});
    size_t dropped = 0;
    std::vector<Token> tokens = prompt(dropped, question);
    while (tokens.size() + room > context && dropped < turns_.size()) tokens = prompt(++dropped, question);

    Request request = engine_.chat_request(std::move(tokens));
    request.max_tokens = arguments_.max_tokens;
    arguments_.sampling.apply(request.sampling);
    Generation generation = engine_.generate(std::move(request));
    if (dropped > 0) {
      warn(std::format("dropped the oldest {} to fit the context of {} tokens",
                       dropped == 1 ? "turn" : std::format("{} turns", dropped), context));
    }
    const Piece reply = read_reply(generation, [](const Piece& piece) { print(piece.text); });
    print("\n");
    if (reply.finish == Finish::length) warn("the reply was cut off at the limit of tokens");
    print(describe(reply, generation.usage()), stderr);
    turns_.erase(turns_.begin(), turns_.begin() + static_cast<std::ptrdiff_t>(dropped));
    turns_.push_back({question, reply.text});
  }

 private:
  struct Exchange {
    std::string question;
    std::string reply;
  };

  std::vector<Token> prompt(size_t first_turn, const std::string& question) const {
    Json chat;
    const auto add = [&](const char* role, const std::string& content) {
      chat["messages"].push_back({{"role", role}, {"content", content}});
    };
    if (arguments_.system) add("system", *arguments_.system);
    for (const Exchange& turn : std::span(turns_).subspan(first_turn)) {
      add("user", turn.question);
      add("assistant", turn.reply);
    }
    add("user", question);
    return engine_.tokenizer().encode_chat(chat);
  }

  Engine engine_;
  const Arguments& arguments_;
  std::vector<Exchange> turns_;
};

std::optional<std::string> ask(std::optional<LineEditor>& editor) {
  if (editor) print("\n", stderr);
  std::optional<std::string> line = editor ? editor->read() : read_line(std::cin);
  if (line) line->erase(line->find_last_not_of(" \t\n") + 1);
  return line;
}

void run(const Arguments& arguments) {
  const Engine engine = load(find_model(arguments.model), arguments.load);
  if (!engine.tokenizer().has_chat_template()) warn("this model has no chat template, so a plain one is used");
  const bool interactive = is_terminal(stdin);
  std::optional<LineEditor> editor;
  if (interactive) {
    editor.emplace();
    print(std::format("{} on {}\nCtrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.\n",
                      engine.info().model, engine.info().device),
          stderr);
  }
  Conversation conversation(engine, arguments);
  for (auto line = ask(editor); line && line != "/exit"; line = ask(editor)) {
    try {
      if (line == "/clear") {
        conversation.clear();
      } else if (!line->empty()) {
        conversation.answer(*line);
      }
    } catch (const Error& error) {
      if (!interactive || error.kind() == ErrorKind::device || error.kind() == ErrorKind::io) throw;
      warn(error.what());
    }
  }
}

const Command<Arguments> kCommand("chat", "Chat in the terminal, or answer each line of stdin", declare, run);

}  // namespace
}  // namespace weft::cli::chat_command
