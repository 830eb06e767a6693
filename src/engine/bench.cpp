#include "engine/bench.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "engine/load.h"
#include "engine/scheduler.h"

namespace weft {
namespace {

struct Run {
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

void check(const BenchCase& test, const EngineInfo& info) {
  if (test.repetitions == 0) fail(ErrorKind::invalid_input, "repetitions must be at least 1");
  if (test.streams == 0 || test.streams > kMostStreams) {
    fail(ErrorKind::invalid_input, "streams must be between 1 and {}", kMostStreams);
  }
  const uint64_t tokens = uint64_t{test.depth} + test.prompt_tokens + test.generated_tokens;
  if (tokens > info.context) {
    fail(ErrorKind::context_overflow, "the benchmark needs {} tokens, but the context holds {}", tokens, info.context);
  }
}

// A stream's first `depth` tokens are the same in every run and stay cached. The next one differs, so no more do.
Request make_request(const BenchCase& test, uint32_t vocabulary, uint32_t stream, uint32_t run) {
  Request request{.sampling = test.sampling, .max_tokens = test.generated_tokens, .reuse_prefix = test.depth > 0};
  std::minstd_rand random(stream + 1);
  request.prompt.resize(size_t{test.depth} + test.prompt_tokens);
  std::ranges::generate(request.prompt, [&] { return random() % vocabulary; });
  request.prompt[test.depth] = run % vocabulary;
  return request;
}

Task<Run> time_run(const Engine& engine, const BenchCase& test, uint32_t run) {
  std::vector<Generation> streams;
  for (uint32_t stream = 0; stream < test.streams; ++stream) {
    streams.push_back(engine.generate(make_request(test, engine.info().vocabulary, stream, run)));
  }
  double first_tokens_seconds = 0;
  double last_tokens_seconds = 0;
  for (Generation& stream : streams) {
    std::optional<Finish> finish;
    while (!finish) finish = (co_await stream.next()).finish;
    if (finish == Finish::aborted) fail(ErrorKind::aborted, "the benchmark was aborted");
    const Usage& usage = stream.usage();
    first_tokens_seconds = std::max(first_tokens_seconds, usage.prefill_seconds);
    last_tokens_seconds = std::max(last_tokens_seconds, usage.prefill_seconds + usage.decode_seconds);
  }
  co_return Run{first_tokens_seconds, last_tokens_seconds - first_tokens_seconds};
}

double median(const std::vector<Run>& runs, double Run::* field) {
  std::vector<double> values;
  for (const Run& run : runs) values.push_back(run.*field);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }
double gb_per_s(const KernelTime& kernel) { return ratio(static_cast<double>(kernel.bytes) / 1e9, kernel.seconds); }
double gops_per_s(const KernelTime& kernel) {
  return ratio(static_cast<double>(kernel.operations) / 1e9, kernel.seconds);
}

KernelTime total(const std::vector<KernelTime>& kernels) {
  KernelTime sum{.name = "total"};
  for (const KernelTime& kernel : kernels) {
    sum.calls += kernel.calls;
    sum.seconds += kernel.seconds;
    sum.bytes += kernel.bytes;
    sum.operations += kernel.operations;
  }
  return sum;
}

// A kernel's share of the ceiling is that of whichever limit it comes closer to.
Json describe(std::vector<KernelTime> kernels, Ceilings ceilings) {
  std::ranges::sort(kernels, std::greater(), &KernelTime::seconds);
  kernels.push_back(total(kernels));
  Json rows = Json::array();
  for (const KernelTime& kernel : kernels) {
    Json& row = rows.emplace_back();
    row["name"] = kernel.name;
    row["calls"] = kernel.calls;
    row["ms"] = kernel.seconds * 1e3;
    row["share_of_time"] = ratio(kernel.seconds, kernels.back().seconds);
    row["bytes"] = kernel.bytes;
    row["gb_per_s"] = gb_per_s(kernel);
    row["gops_per_s"] = gops_per_s(kernel);
    row["share_of_ceiling"] =
        std::max(ratio(gb_per_s(kernel), ceilings.gb_per_s), ratio(gops_per_s(kernel), ceilings.gops_per_s));
  }
  return rows;
}

Json describe(const std::vector<KernelTime>& prefill, const std::vector<KernelTime>& decode, Ceilings given) {
  Ceilings ceilings = given;
  for (const auto* kernels : {&prefill, &decode}) {
    for (const KernelTime& kernel : *kernels) {
      if (given.gb_per_s <= 0) ceilings.gb_per_s = std::max(ceilings.gb_per_s, gb_per_s(kernel));
      if (given.gops_per_s <= 0) ceilings.gops_per_s = std::max(ceilings.gops_per_s, gops_per_s(kernel));
    }
  }
  Json profile;
  profile["ceiling_gb_per_s"] = ceilings.gb_per_s;
  profile["ceiling_gops_per_s"] = ceilings.gops_per_s;
  profile["prefill"] = describe(prefill, ceilings);
  profile["decode"] = describe(decode, ceilings);
  return profile;
}

}  // namespace

Task<Json> bench(Engine engine, BenchCase test) {
  const EngineInfo& info = engine.info();
  // Timing one phase alone still takes a token of the other.
  test.prompt_tokens = std::max(test.prompt_tokens, 1U);
  test.generated_tokens = std::max(test.generated_tokens, 1U);
  check(test, info);
  co_await time_run(engine, test, 0);
  std::vector<Run> runs;
  for (uint32_t run = 1; run <= test.repetitions; ++run) runs.push_back(co_await time_run(engine, test, run));
  const double prefill_seconds = median(runs, &Run::prefill_seconds);
  const double decode_steps_per_s = ratio(test.generated_tokens - 1, median(runs, &Run::decode_seconds));
  const uint64_t memory_bytes = engine.memory_bytes();

  const std::vector<KernelTime> decode = co_await engine.profile({
      .depth = test.depth + test.prompt_tokens + (test.generated_tokens / 2),
      .sequences = test.streams,
      .repetitions = test.profile ? test.repetitions : 1,
      .sampling = test.sampling,
  });
  const KernelTime step = total(decode);

  Json report;
  report["model"] = info.model;
  report["device"] = info.device;
  report["kernels"] = name(info.tier);
  report["prompt_tokens"] = test.prompt_tokens;
  report["generated_tokens"] = test.generated_tokens;
  report["depth"] = test.depth;
  report["streams"] = test.streams;
  report["repetitions"] = test.repetitions;
  report["first_token_ms"] = prefill_seconds * 1e3;
  report["prefill_tokens_per_s"] = ratio(static_cast<double>(test.prompt_tokens) * test.streams, prefill_seconds);
  report["decode_tokens_per_s"] = decode_steps_per_s * test.streams;
  report["decode_gb_per_s"] = decode_steps_per_s * static_cast<double>(step.bytes) / 1e9;
  report["dispatches_per_token"] = step.calls;
  report["memory_bytes"] = memory_bytes;
  if (test.profile) {
    const std::vector<KernelTime> prefill = co_await engine.profile(
        {.rows = test.prompt_tokens, .depth = test.depth, .repetitions = test.repetitions, .sampling = test.sampling});
    report["profile"] = describe(prefill, decode, test.ceilings);
  }
  co_return report;
}

}  // namespace weft
