#include "engine/bench.h"

#include <nlohmann/json.hpp>

#include "engine_flags.h"
#include "models/random_model.h"
#include "terminal.h"

namespace weft::cli::bench_command {
namespace {

struct Arguments {
  std::string model;
  std::string shape;
  std::vector<uint32_t> prompt_tokens = {512};
  std::vector<uint32_t> generated_tokens = {128};
  std::vector<uint32_t> depths = {0};
  std::vector<uint32_t> streams = {1};
  std::vector<std::string> tunings = {""};
  BenchCase common;
  bool json = false;
  LoadOptions load{.tokenizer = false};
  SamplingFlags sampling;
};

void declare(CLI::App& command, Arguments& arguments) {
  CLI::Option* model = declare_model(command, arguments.model)->option_text("TEXT");
  command
      .add_option(
          "--shape", arguments.shape,
          "Random Q4_0 weights in a real model's shape, instead of MODEL: " + CLI::detail::join(shape_names(), ", "))
      ->option_text("NAME")
      ->transform(CLI::IsMember(shape_names(), CLI::ignore_case))
      ->excludes(model);
  const auto list = [&](const char* flag, std::vector<uint32_t>& values, const char* help) {
    command.add_option(flag, values, help)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->option_text(std::format("N,... [{}]", values[0]));
  };
  list("-p,--prompt-tokens", arguments.prompt_tokens, "Prompt lengths, as 1,33,512");
  list("-n,--generated-tokens", arguments.generated_tokens, "Reply lengths");
  list("--depth", arguments.depths, "Tokens already cached before the prompt");
  list("--streams", arguments.streams, "Requests that run together");
  BenchCase& common = arguments.common;
  command.add_option("-r,--repetitions", common.repetitions, "Timed runs of each case")->capture_default_str();
  command.add_flag("--json", arguments.json, "Print one JSON object a case");
  command.add_flag("--profile", common.profile, "Time each kernel of the prefill and of a decode step");
  command.add_option("--peak-gbs", common.ceilings.gb_per_s, "The device's GB/s (default: the best kernel's)");
  command.add_option("--peak-gops", common.ceilings.gops_per_s, "The device's Gops/s (default: the best kernel's)");
  declare_engine(command, arguments.load);
  command.add_option("--tuning", arguments.tunings, "GPU kernel settings, as name=value,...; repeat to compare")
      ->allow_extra_args(false);
  arguments.sampling.declare(command);
}

std::vector<BenchCase> cases(const Arguments& arguments) {
  std::vector<BenchCase> all = {arguments.common};
  arguments.sampling.apply(all[0].sampling);
  const auto vary = [&](uint32_t BenchCase::* field, const std::vector<uint32_t>& values) {
    for (BenchCase test : std::exchange(all, {})) {
      for (const uint32_t value : values) {
        test.*field = value;
        all.push_back(test);
      }
    }
  };
  vary(&BenchCase::streams, arguments.streams);
  vary(&BenchCase::depth, arguments.depths);
  vary(&BenchCase::prompt_tokens, arguments.prompt_tokens);
  vary(&BenchCase::generated_tokens, arguments.generated_tokens);
  return all;
}

struct Column {
  const char* key;
  const char* title;
  int decimals = 0;
  double scale = 1;
};

const std::vector<Column> kCaseColumns = {
    {"prompt_tokens", "prompt"},
    {"generated_tokens", "reply"},
    {"depth", "depth"},
    {"streams", "streams"},
    {"first_token_ms", "first ms", 1},
    {"prefill_tokens_per_s", "prefill t/s", 1},
    {"decode_tokens_per_s", "decode t/s", 1},
    {"decode_gb_per_s", "GB/s", 1},
    {"dispatches_per_token", "dispatches"},
    {"memory_bytes", "memory MB", 0, 1e-6},
};

const std::vector<Column> kKernelColumns = {
    {"calls", "calls"},
    {"ms", "ms", 3},
    {"share_of_time", "% time", 1, 100},
    {"bytes", "MB", 2, 1e-6},
    {"gb_per_s", "GB/s", 1},
    {"gops_per_s", "Gops/s", 1},
    {"share_of_ceiling", "% ceiling", 0, 100},
};

// The titles if `values` is null.
std::string table_row(const std::vector<Column>& columns, const Json& values) {
  std::string row;
  for (const Column& column : columns) {
    const size_t width = std::max<size_t>(std::string_view(column.title).size(), 8) + 1;
    if (values.is_null()) {
      row += std::format("{:>{}} ", column.title, width);
    } else {
      row += std::format("{:>{}.{}f} ", values[column.key].get<double>() * column.scale, width, column.decimals);
    }
  }
  return row;
}

void print_profile(const Json& profile) {
  for (const char* phase : {"prefill", "decode"}) {
    print(std::format("\n{} {} kernels\n", table_row(kKernelColumns, {}), phase));
    for (const Json& kernel : profile[phase]) {
      print(std::format("{} {}\n", table_row(kKernelColumns, kernel), kernel["name"].get<std::string>()));
    }
  }
  print(std::format("Ceilings: {:.1f} GB/s, {:.1f} Gops/s\n\n", profile["ceiling_gb_per_s"].get<double>(),
                    profile["ceiling_gops_per_s"].get<double>()));
}

void print_report(const Json& report, bool first) {
  if (first) {
    const std::string tuning = report.contains("tuning") ? ", tuning " + report["tuning"].get<std::string>() : "";
    print(std::format("{} on {}{}, loaded in {:.2f} s\n", report["model"].get<std::string>(),
                      report["device"].get<std::string>(), tuning, report["load_ms"].get<double>() / 1e3));
  }
  if (first || report.contains("profile")) print(table_row(kCaseColumns, {}) + "\n");
  print(table_row(kCaseColumns, report) + "\n");
  if (report.contains("profile")) print_profile(report["profile"]);
}

void run(const Arguments& arguments) {
  if (arguments.model.empty() && arguments.shape.empty()) throw CLI::RequiredError("MODEL or --shape");
  const ModelSource source = arguments.shape.empty() ? find_model(arguments.model) : ModelSource{arguments.shape};
  LoadOptions options = arguments.load;
  for (const std::string& tuning : arguments.tunings) {
    options.tuning = tuning;
    const auto start = std::chrono::steady_clock::now();
    const Engine engine = load(source, options);
    const std::chrono::duration<double, std::milli> load_time = std::chrono::steady_clock::now() - start;
    for (bool first = true; const BenchCase& test : cases(arguments)) {
      Json report = bench(engine, test).get();
      report["load_ms"] = load_time.count();
      if (!tuning.empty()) report["tuning"] = tuning;
      if (arguments.json) {
        print(report.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n");
      } else {
        print_report(report, std::exchange(first, false));
      }
    }
  }
}

const Command<Arguments> kCommand("bench", "Measure prefill and decode speed", declare, run);

}  // namespace
}  // namespace weft::cli::bench_command
