#include "quantize/quantize.h"

#include <format>

#include "command.h"
#include "model_path.h"
#include "models/random_model.h"
#include "quantize/source.h"
#include "terminal.h"

namespace weft::cli {
namespace {

struct Arguments {
  std::string source;
  std::string shape;
  std::string output;
  std::string type = "q4_0";
  std::string method = "nearest";
};

void declare(CLI::App& command, Arguments& arguments) {
  std::vector<std::string> types;
  for (const Format& format : all_formats()) types.emplace_back(format.name);
  CLI::Option* source = declare_model(command, arguments.source);
  command.add_option("--shape", arguments.shape, "Instead of a model, random weights of a real one's sizes")
      ->check(CLI::IsMember(shape_names()))
      ->excludes(source);
  command.add_option("-o,--output", arguments.output, "The GGUF file to write")->required();
  command.add_option("--type", arguments.type, "The type of every matrix, the embedding included")
      ->check(CLI::IsMember(types, CLI::ignore_case))
      ->capture_default_str();
  command.add_option("--method", arguments.method, "How values are rounded")
      ->check(CLI::IsMember({"nearest"}))
      ->capture_default_str();
}

void run(const Arguments& arguments) {
  if (arguments.source.empty() && arguments.shape.empty()) throw CLI::RequiredError("MODEL or --shape");
  const Format& format = format_named(arguments.type);
  const Source source = arguments.shape.empty() ? open_source(model_path(arguments.source), arguments.output)
                                                : Source{random_model(arguments.shape, format.type)};
  const QuantizeReport report = quantize(source.model, arguments.output, {format.type, progress_bar("quantizing")});

  if (!report.kept_in_f16.empty()) {
    print(std::format("note: matrices whose rows are not a multiple of {} values were kept in f16: {}, from {}\n",
                      format.block_values, report.kept_in_f16.size(), report.kept_in_f16.front()),
          stderr);
  }
  if (source.warning) print("note: " + *source.warning + "\n", stderr);
  print(std::format("{}: {} weights in {}, {:.2f} bits each\n", arguments.output, report.parameters,
                    format_bytes(report.tensor_bytes),
                    8.0 * static_cast<double>(report.tensor_bytes) / static_cast<double>(report.parameters)));
}

const Command<Arguments> kCommand("quantize", "Write a model as a GGUF file of one type", declare, run);

}  // namespace
}  // namespace weft::cli
