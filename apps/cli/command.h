#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <string>

namespace weft::cli {

// Adds a command to the program. Each command is one file in this folder, with a namespace of its own, which ends with
//
//   const Command<Arguments> kCommand("name", "What it does", declare, run);
//
// where `declare(CLI::App&, Arguments&)` binds the flags and `run(const Arguments&)` does the work or throws.
template <class Arguments>
struct Command {
  Command(const char* name, const char* summary, void (*declare)(CLI::App&, Arguments&), void (*run)(const Arguments&));
};

// The program, whose subcommands are the commands.
CLI::App& program();

// The positional MODEL, which is optional unless the caller says `->required()`.
CLI::Option* declare_model(CLI::App& command, std::string& model);

template <class Arguments>
Command<Arguments>::Command(const char* name, const char* summary, void (*declare)(CLI::App&, Arguments&),
                            void (*run)(const Arguments&)) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = program().add_subcommand(name, summary);
  declare(*command, *arguments);
  command->callback([arguments, run] { run(*arguments); });
}

}  // namespace weft::cli
