#include "fidelity.h"

#include "validate/prompts.h"
#include "validate/report.h"

namespace weft::wasm {
namespace {

using namespace validate;
using validate::Request;  // not the engine's

// Prompts from all over the built-in list, and one window of text.
Workload workload_of(const Engine& engine, const val& study) {
  const std::vector<Passage> prompts = prompt_passages(engine.tokenizer(), {kBuiltInPrompts, "the prompts"});
  const size_t count = std::min(study["prompts"].as<size_t>(), prompts.size());
  Workload workload{.decode_tokens = study["decodeTokens"].as<uint32_t>()};
  for (size_t i = 0; i < count; ++i) workload.passages.push_back(prompts[i * prompts.size() / count]);
  const auto tokens = study["textTokens"].as<uint32_t>();
  const auto text = study["text"].as<std::string>();
  workload.passages.push_back(text_passages(engine.tokenizer(), text, {.tokens = tokens, .size = tokens}).front());
  return workload;
}

std::vector<float> answer_of(const val& run, const Request& request) {
  return emscripten::convertJSArrayToNumberVector<float>(run["answers"][request.name()]);
}

Reference reference_of(const val& run, const Workload& workload, uint64_t vocabulary) {
  const auto name = run["name"].as<std::string>();
  if (run["vocabulary"].as<uint32_t>() != vocabulary) fail(ErrorKind::invalid_input, "{} has another vocabulary", name);
  return {{.shape = {vocabulary}}, [=](size_t passage) {
            const Request request = workload.requests(workload.passages[passage]).front();
            const std::vector<float> logits = answer_of(run, request);
            const auto bytes = std::as_bytes(std::span(logits));
            return StoredTensor{
                TensorType::f32, {request.rows(), vocabulary}, memory_source(std::vector(bytes.begin(), bytes.end()))};
          }};
}

CandidateInfo info_of(const val& run) {
  const auto text = [&](const char* field) { return run[field].as<std::string>(); };
  const bool on_gpu = text("device") == "gpu";
  return {.engine = on_gpu ? "weft-webgpu" : "weft-cpu",
          .run_kind = (on_gpu ? "browser-" : "wasm-") + text("kernels") + (text("kvCache") == "q8" ? "-q8-cache" : ""),
          .device = text("description"),
          .weights = {.name = text("name")}};
}

}  // namespace

Task<val> fidelity_requests(Engine engine, val study) {
  const std::string json = requests_json(workload_of(engine, study), engine.info().vocabulary);
  co_return val::global("JSON").call<val>("parse", json)["requests"];
}

Task<val> fidelity_report(Engine engine, val study, val runs) {
  const uint32_t vocabulary = engine.info().vocabulary;
  Report report{.source = {.name = runs["reference"]["name"].as<std::string>()},
                .workload = workload_of(engine, study)};
  for (Token token = 0; token < vocabulary; ++token) report.pieces.emplace_back(engine.tokenizer().bytes(token));
  const Reference reference = reference_of(runs["reference"], report.workload, vocabulary);
  const ScoreOptions options{.exact = runs["sameWeights"].as<bool>() ? &reference : nullptr};
  for (const val& run : emscripten::vecFromJSArray<val>(runs["candidates"])) {
    const Answer answer = [&](const Request& request) { return answer_of(run, request); };
    report.candidates.push_back({info_of(run), score(report.workload, reference, answer, options)});
  }
  val result = val::object();
  result.set("json", to_json(report));
  result.set("html", to_html(report));
  co_return result;
}

}  // namespace weft::wasm
