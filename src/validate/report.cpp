#include "validate/report.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/formatted.h"
#include "text/utf8.h"

namespace weft::validate {
namespace {

constexpr int kVersion = 1;
constexpr size_t kContextTokens = 16;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const Estimate& estimate) {
  const auto& [mean, margin] = estimate;
  return {{"mean", mean}, {"interval95", margin ? Json{mean - *margin, mean + *margin} : Json()}};
}

Json json_of(const Identity& identity) {
  return {{"name", identity.name},
          {"revision", identity.revision},
          {"sha256", identity.sha256},
          {"bytes", identity.bytes > 0 ? Json(identity.bytes) : Json()}};
}

Json json_of(const Fidelity& fidelity, Phase phase) {
  const Scores& scores = fidelity.scores[phase];
  if (scores.tokens == 0) return nullptr;
  Json json = {{"tokens", scores.tokens}, {"kl", json_of(scores.kl.estimate())}};
  json["kl"]["median"] = scores.kl_spread.quantile(0.5);
  json["kl"]["p99"] = scores.kl_spread.quantile(0.99);
  json["kl"]["max"] = scores.kl_spread.max();
  json["quantizationKl"] = fidelity.has_exact_run ? json_of(scores.quantization_kl.estimate()) : Json();
  json["kernelKl"] = fidelity.has_exact_run ? json_of(scores.kernel_kl.estimate()) : Json();
  json["top1"] = scores.mean(scores.top1);
  json["top5"] = scores.mean(scores.top5);
  if (phase == Phase::first_token) return json;
  json["perplexity"] = std::exp(scores.mean(scores.surprise));
  json["sourcePerplexity"] = std::exp(scores.mean(scores.source_surprise));
  return json;
}

Json json_of(const Report& report, const ScoredCandidate& candidate) {
  const auto& [info, fidelity] = candidate;
  Json json = {
      {"engine", info.engine},          {"variant", or_null(info.variant)},  {"runKind", info.run_kind},
      {"device", or_null(info.device)}, {"buildId", or_null(info.build_id)}, {"weights", json_of(info.weights)}};
  for (const Phase phase : kPhases) json[name(phase)] = json_of(fidelity, phase);
  Json& worst = json["worstTokens"] = Json::array();
  for (const TokenScore& token : fidelity.worst) {
    const TokenInContext shown = in_context(report, token);
    worst.push_back({{"kl", token.kl},
                     {"phase", name(token.phase)},
                     {"passage", token.passage},
                     {"position", token.position},
                     {"context", shown.context},
                     {"sourceNext", shown.source_next},
                     {"sourceProbability", token.source.probability},
                     {"candidateNext", shown.candidate_next},
                     {"candidateProbability", token.candidate.probability}});
  }
  return json;
}

Json json_of(const ModelLayers& model) {
  Json layers = Json::array();
  for (const LayerError& layer : model.layers) {
    Json tensors;
    for (const TensorError& tensor : layer.tensors) tensors[tensor.name] = tensor.error;
    layers.push_back({{"name", layer.name}, {"error", layer.error}, {"tensors", tensors}});
  }
  return {{"name", model.model}, {"layers", layers}};
}

Json first_token_rows(const Report& report) {
  Json rows = Json::array();
  for (const auto& [info, fidelity] : report.candidates) {
    for (size_t i = 0; i < fidelity.first_tokens.size(); ++i) {
      const FirstToken& row = fidelity.first_tokens[i];
      rows.push_back({{"engine", info.engine},
                      {"variant", or_null(info.variant)},
                      {"revision", info.weights.revision},
                      {"buildId", or_null(info.build_id)},
                      {"runKind", formatted("{}-{}", info.run_kind, i)},
                      {"promptIndex", i},
                      {"sourceRevision", report.source.revision},
                      {"referenceSha256", row.reference_sha256},
                      {"klSourceToBrowser", row.kl},
                      {"cosine", row.cosine},
                      {"top1Match", row.top1_match}});
    }
  }
  return rows;
}

}  // namespace

std::vector<Difference> differences(const Report& report) {
  std::vector<Difference> all;
  for (size_t candidate = 1; candidate < report.candidates.size(); ++candidate) {
    for (size_t earlier = 0; earlier < candidate; ++earlier) {
      for (const Phase phase : kPhases) {
        const Scores& a = report.candidates[candidate].fidelity.scores[phase];
        const Scores& b = report.candidates[earlier].fidelity.scores[phase];
        if (a.tokens > 0 && b.tokens > 0) all.push_back({candidate, earlier, phase, a.kl.minus(b.kl)});
      }
    }
  }
  return all;
}

std::string scope(const Report& report) {
  const Workload& workload = report.workload;
  const uint64_t prompts = workload.rows(Phase::first_token);
  std::string text = formatted("The first token after {} prompt{}", prompts, prompts == 1 ? "" : "s");
  if (const uint64_t tokens = workload.rows(Phase::prefill); tokens > 0) {
    text += formatted(", and {} tokens of text, {} of them also decoded one at a time", tokens,
                      workload.rows(Phase::decode));
  }
  return text + formatted(". KL is in nats, from {} run in f32 to each candidate.", report.source.name);
}

TokenInContext in_context(const Report& report, const TokenScore& token) {
  const std::span fed = std::span(report.workload.passages[token.passage].tokens).first(token.position + 1);
  std::string context;
  for (const Token id : fed.last(std::min(fed.size(), kContextTokens))) context += report.pieces[id];
  return {valid_utf8(context), valid_utf8(report.pieces[token.source.token]),
          valid_utf8(report.pieces[token.candidate.token])};
}

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Utf8Character character = first_character(bytes);
    text += character.form == Utf8Character::Form::whole ? bytes.substr(0, character.bytes) : "\uFFFD";
    bytes.remove_prefix(character.bytes);
  }
  return text;
}

std::string to_json(const Report& report) {
  Json candidates = Json::array(), pairs = Json::array(), models = Json::array();
  for (const ScoredCandidate& candidate : report.candidates) candidates.push_back(json_of(report, candidate));
  for (const Difference& difference : differences(report)) {
    pairs.push_back({{"candidate", difference.candidate},
                     {"minus", difference.earlier},
                     {"phase", name(difference.phase)},
                     {"kl", json_of(difference.kl)},
                     {"significant", difference.kl.excludes_zero()}});
  }
  for (const ModelLayers& model : report.models) models.push_back(json_of(model));
  const Json json = {
      {"version", kVersion},  {"scope", scope(report)}, {"source", json_of(report.source)}, {"candidates", candidates},
      {"differences", pairs}, {"models", models},       {"rows", first_token_rows(report)}};
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace weft::validate
