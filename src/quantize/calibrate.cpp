#include "quantize/calibrate.h"

#include <algorithm>

#include "base/formatted.h"
#include "files/digest.h"
#include "quantize/budget.h"
#include "quantize/prompts.h"
#include "validate/prompts.h"
#include "validate/score.h"

namespace weft {
namespace {

using namespace fitting;

// Raise it when any stage's result changes, so that old work is not reused.
constexpr std::string_view kWorkVersion = "1";
constexpr Extent kHeldOut = {.tokens = 1024, .longest = 96};

}  // namespace

Calibration::Calibration(const Source& source, CalibrationOptions options)
    : source_(source),
      options_(std::move(options)),
      folder_(WorkFolder(options_.work_folder).given(kWorkVersion).given(source.identity.sha256)),
      pool_(options_.load.threads),
      corpus_{.seed = options_.seed} {
  if (Tokenizer::is_in(model_.metadata)) tokenizer_ = Tokenizer::load(model_.metadata);
  gather_text();
  batch_ = Batch(corpus_.passages);
}

// Without a tokenizer, each is one token.
Passages Calibration::openings(std::string_view json_lines, Token first) const {
  Passages passages;
  if (!tokenizer_) {
    for (Token i = 0; i < 64; ++i) passages.push_back({(first + i * 7919) % model_.config.vocabulary});
    return passages;
  }
  for (auto& prompt : validate::prompt_passages(*tokenizer_, {json_lines, "the built-in prompts", true})) {
    passages.push_back(std::move(prompt.tokens));
  }
  return passages;
}

void Calibration::gather_text() {
  const size_t longest = std::min(longest_passage(model_.graph), model_.config.context_length);
  std::unique_ptr<Backend> backend;
  const auto sample = [&](const std::string& name, Passages starts, Extent extent, uint64_t seed) {
    const WorkFolder folder = folder_.given(formatted("{} {}", extent.tokens, seed)).given(sha256(to_bytes(starts)));
    const auto write = [&] {
      if (!backend) backend = load_backend(model_, options_.load).get();
      return to_bytes(sample_passages(*backend, {std::move(starts), extent, model_.stop_tokens, seed,
                                                 options_.progress("Sampling " + name + " text", "tokens")}));
    };
    return passages_from(folder.remember(name, write)->mapped());
  };

  if (options_.text) {
    if (!tokenizer_) fail(ErrorKind::invalid_input, "the source has no tokenizer to read {} with", options_.text->name);
    corpus_.passages = read_passages(*tokenizer_, *options_.text, {options_.tokens, longest});
  } else {
    corpus_.passages = sample("calibration", openings(kOpenings, 1), {options_.tokens, longest}, options_.seed);
  }
  // Those prompts are sorted by kind, so a stride mixes them.
  const Passages prompts = openings(validate::kBuiltInPrompts, 2);
  Passages starts;
  for (size_t i = 0; i < prompts.size(); ++i) starts.push_back(prompts[i * 19 % prompts.size()]);
  held_out_ = sample("held-out", starts, {kHeldOut.tokens, std::min(kHeldOut.longest, longest)}, ~options_.seed);
}

std::string Calibration::hash() const { return sha256(to_bytes(corpus_.passages)); }

std::string Calibration::text() const {
  if (!tokenizer_) fail(ErrorKind::invalid_input, "the source has no tokenizer, so its calibration has no text");
  return to_text(*tokenizer_, corpus_.passages);
}

WorkFolder Calibration::corpus_folder() const { return folder_.given(hash()).given(std::to_string(options_.seed)); }

const Sensitivity& Calibration::sensitivity() {
  if (!sensitivity_) {
    sensitivity_ = measure_sensitivity(network(), corpus_, corpus_folder(), options_.progress("Measuring", "tokens"));
  }
  return *sensitivity_;
}

Types Calibration::spend_bits(double bits) {
  const Sensitivity& measured = sensitivity();
  return fitting::spend_bits(network(), measured, bits, options_.progress("Choosing types", "tensors"));
}

StoredTensors Calibration::fit(const Types& types) {
  const auto [candidates, input_feedback, output_feedback, drift] = options_.fit;
  std::string recipe = formatted("{} {} {} {}", candidates, input_feedback, output_feedback, drift);
  for (const auto& [name, type] : types) recipe += format_of(type).name;
  const Sensitivity& measured = sensitivity();
  return fitting::fit({network(), measured, types, options_.fit, corpus_folder().given(recipe),
                       options_.progress("Fitting", "matrices")});
}

HeldOutScore Calibration::score(const StoredTensors& tensors) const {
  validate::Workload workload;
  for (const std::vector<Token>& passage : held_out_) {
    if (passage.size() > 1) workload.passages.push_back({{passage.begin(), passage.end() - 1}, 0, passage.back()});
  }
  const uint32_t threads = options_.load.threads;
  const validate::Reference reference =
      validate::compute_reference(model_, source_.identity.sha256, workload,
                                  {folder_.path(), threads, options_.progress("Running the source", "tokens")});

  Model rounded = model_;
  rounded.tensors = tensors;
  const std::unique_ptr<Backend> backend = load_backend(rounded, options_.load).get();
  const auto answer = [&](const validate::Request& request) {
    std::vector<Row> rows;
    for (uint32_t i = 0; i < request.tokens.size(); ++i) rows.push_back({request.tokens[i], 0, i, true});
    return backend->logits(rows).get();
  };
  const validate::Scores scores =
      validate::score(workload, reference, answer,
                      {.threads = threads, .progress = options_.progress("Scoring", "tokens")})
          .scores[validate::Phase::prefill];
  return {scores.kl.estimate().mean, scores.kl.estimate().margin, scores.mean(scores.top1), scores.tokens};
}

}  // namespace weft
