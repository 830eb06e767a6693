#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "validate/reference.h"
#include "validate/statistics.h"

// How far a candidate's next-token distributions are from a reference's. KL is from the reference, in nats, in f64.
namespace weft::validate {

// Gives a request's logits, [rows, vocabulary], or nothing at all for a phase that the candidate does not have.
using Answer = std::function<std::vector<float>(const Request&)>;

Answer answers_of(Engine engine);

struct Scores {
  uint64_t tokens = 0;
  BatchMeans kl;
  Histogram kl_spread;
  BatchMeans quantization_kl;  // from the source to the exact run of the candidate's weights, if that is known
  BatchMeans kernel_kl;        // from that exact run to the candidate

  // Sums over the tokens.
  double top1 = 0;             // 1 if the likeliest tokens are the same
  double top5 = 0;             // the share of the source's five likeliest that are among the candidate's
  double source_surprise = 0;  // minus the log-probability of the text's next token
  double surprise = 0;

  double mean(double sum) const { return sum / static_cast<double>(tokens); }
};

struct Choice {
  Token token;
  double probability;
};

struct TokenScore {
  Phase phase;
  size_t passage;
  size_t position;
  double kl;
  Choice source;  // each one's likeliest next token
  Choice candidate;
};

struct FirstToken {
  std::string reference_sha256;  // of the source's f32 logits
  double kl;
  double cosine;  // between the logits
  bool top1_match;
};

struct Fidelity {
  ByPhase<Scores> scores;
  bool has_exact_run = false;
  std::vector<FirstToken> first_tokens;  // by prompt
  std::vector<TokenScore> worst;         // a few, the worst first
};

struct ScoreOptions {
  const Reference* exact = nullptr;  // of the candidate's own weights, to tell their error from the kernels'
  uint32_t threads = 0;
  Progress progress;
};

// Holds one passage's logits at a time. Throws `numeric` if any are not finite.
Fidelity score(const Workload& workload, const Reference& source, const Answer& answer, const ScoreOptions& options);

}  // namespace weft::validate
