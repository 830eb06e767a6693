#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"
#include "base/output_file.h"
#include "engine_flags.h"
#include "precision/report.h"
#include "terminal.h"

namespace weft::cli::precision_command {
namespace {

using namespace precision;

struct Arguments {
  std::vector<std::string> files;
  std::vector<std::string> shapes;
  std::vector<std::string> modes;
  std::vector<float> factors = {30};
  uint32_t seed = 17;
  uint32_t repetitions = Settings().repetitions;
  std::string plot;
  bool json = false;
  LoadOptions load;
};

void declare(CLI::App& command, Arguments& arguments) {
  CLI::Option* files =
      command
          .add_option(
              "--operands", arguments.files,
              "Your own x [M,K] and w [K,N]: a safetensors file with those names, two .npy files, or a raw .f32 file")
          ->option_text("FILE [FILE]");
  command
      .add_option("--shape", arguments.shapes, "The shape of seeded operands or of a raw file; give several to sweep")
      ->option_text("M,K,N ... [64,128,64]");
  command.add_option("--seed", arguments.seed, "Seeds the operands as it would NumPy's default_rng")
      ->option_text("N [17]")
      ->excludes(files);
  command
      .add_option("--outlier", arguments.factors,
                  "What the outlier case multiplies x's column 0 by; give several to sweep")
      ->delimiter(',')
      ->option_text("FACTOR,... [30]");
  command.add_option("--modes", arguments.modes, "Some of fp32, bf16, int8, f16, int8_g32 and q4_0")
      ->delimiter(',')
      ->option_text("MODE,... [all]");
  command.add_option("-r,--repetitions", arguments.repetitions, "Timed calls of each mode")
      ->check(CLI::Range(1, 100'000))
      ->option_text("N [10]");
  command.add_flag("--json", arguments.json, "Print each report as one line of JSON");
  command.add_option("--plot", arguments.plot, "Draw the sweep")->option_text("FILE.svg");
  declare_device(command, arguments.load);
  declare_threads(command, arguments.load);
  declare_tuning(command, arguments.load);
}

bool has_extension(const std::string& file, std::string_view extension) {
  return lower_case(file).ends_with(extension);
}

void check(const Arguments& arguments) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) throw CLI::ValidationError(rule);
  };
  const std::vector<std::string>& files = arguments.files;
  const bool raw = files.size() == 1 && has_extension(files[0], ".f32");
  require(files.size() <= 2 && (files.size() != 1 || !has_extension(files[0], ".npy")),
          "--operands takes one safetensors file, or two .npy files: x, then w");
  require(files.empty() || arguments.shapes.size() <= (raw ? 1 : 0),
          "the operands' files set the shape, so --shape cannot");
  for (const float factor : arguments.factors)
    require(std::isfinite(factor) && factor > 0, "--outlier takes finite factors above 0");
  if (arguments.plot.empty()) return;
  require(has_extension(arguments.plot, ".svg"), "--plot writes SVG, so its file must end in .svg");
  require(arguments.shapes.size() <= 1 || arguments.factors.size() == 1,
          "--plot draws several shapes or several outlier factors, not both");
}

Operands operands_for(const Arguments& arguments, const Shape& shape) {
  const std::vector<std::string>& files = arguments.files;
  if (files.empty()) return seeded_operands(shape, arguments.seed);
  if (files.size() == 2) return read_npy_operands(files[0], files[1]);
  return has_extension(files[0], ".f32") ? read_raw_operands(files[0], shape) : read_safetensors_operands(files[0]);
}

void run(const Arguments& arguments) {
  check(arguments);
  std::vector<Shape> shapes(arguments.shapes.empty() ? 1 : 0);
  for (const std::string& text : arguments.shapes) shapes.push_back(parse_shape(text));
  std::vector<float> factors = arguments.factors;
  std::ranges::sort(factors);
  Settings settings{.threads = arguments.load.threads, .repetitions = arguments.repetitions};
  if (!arguments.modes.empty()) settings.modes.clear();
  for (const std::string& name : arguments.modes) settings.modes.push_back(mode_named(name));
  std::optional<OutputFile> plot;  // opened now, so that a bad path does not waste the sweep
  if (!arguments.plot.empty()) plot.emplace(arguments.plot);

  settings.processor = open_processor(arguments.load).get();
  for (const std::string& notice : settings.processor.notices) warn(notice);
  const Machine machine = describe_machine(settings);
  std::vector<Report> reports;
  for (const Shape& shape : shapes) {
    const Operands operands = operands_for(arguments, shape);
    const Case balanced = measure(operands, settings);
    for (const float factor : factors) {
      reports.push_back(
          {machine, operands.shape(), factor, balanced, measure(with_outlier(operands, factor), settings)});
      print(arguments.json ? reports.back().json() : (reports.size() > 1 ? "\n" : "") + reports.back().table());
    }
  }
  if (!plot) return;
  plot->write(plot_sweep(reports));
  plot->commit();
}

const Command<Arguments> kCommand("precision", "Measure what number formats cost in error, bytes and time", declare,
                                  run);

}  // namespace
}  // namespace weft::cli::precision_command
