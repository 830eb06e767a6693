#include <new>

#include "command.h"
#include "terminal.h"

namespace weft::cli {

CLI::App& program() {
  static CLI::App app("Runs 4-bit language models on any GPU through WebGPU.", "weft");
  return app;
}

CLI::Option* declare_model(CLI::App& command, std::string& model) {
  return command.add_option("MODEL", model,
                            "A GGUF file, a safetensors folder, or a hub name (owner/repo, owner/repo:Q4_0)");
}

namespace {

int report(std::string_view cause, int status) {
  warn(cause);
  return status;
}

int run(int argc, char** argv) {
  CLI::App& app = program();
  try {
    app.set_version_flag("--version", "weft " WEFT_VERSION);
    app.require_subcommand(0, 1);
    if (argc > 1 && argv[1][0] != '-' && app.get_subcommand_no_throw(argv[1]) == nullptr) {
      throw CLI::ValidationError(std::string("there is no command ") + argv[1]);
    }
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::CallForHelp();
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(std::string(error.what()) + " (see --help)", 2);
  } catch (const std::bad_alloc&) {
    return report("out of memory", 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) { return weft::cli::run(argc, argv); }
