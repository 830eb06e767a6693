#include "validate/score.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/exact_product.h"
#include "cpu/row_ops.h"
#include "files/digest.h"

namespace weft::validate {
namespace {

constexpr size_t kTop = 5;
constexpr size_t kWorstTokens = 10;

// The softmax of a row of logits. It keeps its memory from one row to the next.
class Distribution {
 public:
  void assign(std::span<const float> logits) {
    logits_ = logits;
    top_.clear();
    for (Token token = 0; token < logits.size(); ++token) {
      if (top_.size() == kTop && logits[token] <= logits[top_.back()]) continue;
      top_.insert(std::ranges::find_if(top_, [&](Token other) { return logits[other] < logits[token]; }), token);
      if (top_.size() > kTop) top_.pop_back();
    }
    const double peak = logits[top_.front()];
    weights_.resize(logits.size());
    std::ranges::transform(logits, weights_.begin(), [peak](double logit) { return std::exp(logit - peak); });
    total_ = std::reduce(weights_.begin(), weights_.end());
    log_total_ = peak + std::log(total_);
  }

  Choice likeliest() const { return {top_.front(), 1 / total_}; }
  double surprise(Token token) const { return log_total_ - logits_[token]; }

  double kl_to(const Distribution& other) const {
    double sum = 0;
    for (size_t i = 0; i < logits_.size(); ++i) sum += weights_[i] * (double{logits_[i]} - other.logits_[i]);
    return std::max(sum / total_ - (log_total_ - other.log_total_), 0.0);  // rounding can take it below
  }

  double top_overlap(const Distribution& other) const {
    const auto shared = std::ranges::count_if(top_, [&](Token token) { return std::ranges::count(other.top_, token); });
    return static_cast<double>(shared) / static_cast<double>(top_.size());
  }

 private:
  std::span<const float> logits_;
  std::vector<Token> top_;       // the lowest id among equals comes first
  std::vector<double> weights_;  // in proportion to the probabilities
  double total_ = 0;
  double log_total_ = 0;
};

double dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

double cosine(std::span<const float> a, std::span<const float> b) {
  const double lengths = std::sqrt(dot(a, a) * dot(b, b));
  return lengths > 0 ? dot(a, b) / lengths : 0;
}

void check_finite(std::span<const float> logits, std::string_view whose) {
  if (std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return;
  fail(ErrorKind::numeric, "{} logits are not finite", whose);
}

struct RowScore : TokenScore {
  double quantization_kl;
  double kernel_kl;
  double top5;
  double source_surprise;
  double surprise;
};

class Scorer {
 public:
  Scorer(const Workload& workload, const Reference& source, const ScoreOptions& options)
      : workload_(workload),
        source_(source),
        exact_(options.exact),
        workspace_{.pool = cpu::ThreadPool(options.threads)},
        scratch_(workspace_.pool.threads()) {
    result_.has_exact_run = exact_ != nullptr;
    for (const Phase phase : kPhases) {
      Scores& scores = result_.scores[phase];
      scores.kl = scores.quantization_kl = scores.kernel_kl = BatchMeans(workload.rows(phase));
    }
  }

  void start_passage(size_t index) {
    passage_ = index;
    source_logits_ = exact_logits_ = std::vector<float>();
    source_logits_ = source_.logits(index, workspace_);
    check_finite(source_logits_, "the source's");
    if (exact_ == nullptr || exact_ == &source_) return;
    exact_logits_ = exact_->logits(index, workspace_);
    check_finite(exact_logits_, "the model's");
  }

  void add(const Request& request, std::span<const float> logits) {
    if (logits.size() != request.rows() * source_.vocabulary()) {
      fail(ErrorKind::invalid_input, "its vocabulary is not the source's: it gave {} logits for {} rows of {}",
           logits.size(), request.rows(), source_.vocabulary());
    }
    check_finite(logits, "its");
    std::vector<RowScore> rows(request.rows());
    workspace_.pool.run(rows.size(), 1, [&](cpu::Range range) {
      for (size_t i = range.begin; i < range.end; ++i) {
        rows[i] = compare(request.from + i, row_of(logits, i), scratch_[range.thread]);
        rows[i].phase = request.phase;
      }
    });
    for (const RowScore& row : rows) tally(row);
    if (request.phase != Phase::first_token) return;
    const bool top1_match = rows[0].source.token == rows[0].candidate.token;
    result_.first_tokens.push_back({sha256(source_logits_), rows[0].kl, cosine(source_logits_, logits), top1_match});
  }

  Fidelity take() { return std::move(result_); }

 private:
  struct Scratch {
    Distribution source, exact, candidate;
  };

  std::span<const float> row_of(std::span<const float> logits, size_t row) const {
    return logits.subspan(row * source_.vocabulary(), source_.vocabulary());
  }

  RowScore compare(size_t position, std::span<const float> logits, Scratch& scratch) const {
    const Passage& passage = workload_.passages[passage_];
    auto& [source, exact, candidate] = scratch;
    source.assign(row_of(source_logits_, position - passage.from));
    candidate.assign(logits);
    RowScore row{{.passage = passage_,
                  .position = position,
                  .kl = source.kl_to(candidate),
                  .source = source.likeliest(),
                  .candidate = candidate.likeliest()}};
    row.top5 = source.top_overlap(candidate);
    row.kernel_kl = row.kl;
    if (!exact_logits_.empty()) {
      exact.assign(row_of(exact_logits_, position - passage.from));
      row.quantization_kl = source.kl_to(exact);
      row.kernel_kl = exact.kl_to(candidate);
    }
    if (passage.next) {
      const Token next = position + 1 < passage.tokens.size() ? passage.tokens[position + 1] : *passage.next;
      row.source_surprise = source.surprise(next);
      row.surprise = candidate.surprise(next);
    }
    return row;
  }

  void tally(const RowScore& row) {
    Scores& scores = result_.scores[row.phase];
    ++scores.tokens;
    scores.kl.add(row.kl);
    scores.kl_spread.add(row.kl);
    scores.quantization_kl.add(row.quantization_kl);
    scores.kernel_kl.add(row.kernel_kl);
    scores.top1 += row.source.token == row.candidate.token ? 1 : 0;
    scores.top5 += row.top5;
    scores.source_surprise += row.source_surprise;
    scores.surprise += row.surprise;

    std::vector<TokenScore>& worst = result_.worst;
    if (row.kl > 0) worst.insert(std::ranges::upper_bound(worst, row.kl, std::greater(), &TokenScore::kl), row);
    if (worst.size() > kWorstTokens) worst.pop_back();
  }

  const Workload& workload_;
  const Reference& source_;
  const Reference* exact_;
  cpu::Workspace workspace_;
  std::vector<Scratch> scratch_;  // by thread
  size_t passage_ = 0;
  std::vector<float> source_logits_;
  std::vector<float> exact_logits_;  // empty if they are unknown, or are the source's
  Fidelity result_;
};

}  // namespace

std::vector<float> Reference::logits(size_t passage, cpu::Workspace& workspace) const {
  std::vector<float> inputs = read_floats(states(passage)).get();
  if (!head.bytes) return inputs;
  const cpu::Matrix matrix{&format_of(head.type), head.bytes->mapped().data(), vocabulary(),
                           static_cast<size_t>(head.shape[1])};
  const size_t rows = inputs.size() / matrix.inputs;
  std::vector<float> result(rows * matrix.outputs);
  cpu::multiply_exact(matrix, {inputs.data(), rows, matrix.inputs}, result.data(), workspace);
  if (softcap > 0) cpu::softcap(softcap, result, result.data());
  return result;
}

Answer answers_of(Engine engine) {
  return [engine = std::move(engine)](const Request& request) {
    return engine.logits({request.tokens.begin(), request.tokens.end()}, request.step(), request.from).get();
  };
}

Fidelity score(const Workload& workload, const Reference& source, const Answer& answer, const ScoreOptions& options) {
  uint64_t done_tokens = 0, total_tokens = 0;
  for (const Passage& passage : workload.passages) total_tokens += passage.tokens.size();
  Scorer scorer(workload, source, options);
  for (size_t i = 0; i < workload.passages.size(); ++i) {
    if (options.progress) options.progress(done_tokens, total_tokens);
    scorer.start_passage(i);
    for (const Request& request : workload.requests(workload.passages[i])) {
      if (const std::vector<float> logits = answer(request); !logits.empty()) scorer.add(request, logits);
    }
    done_tokens += workload.passages[i].tokens.size();
  }
  return scorer.take();
}

}  // namespace weft::validate
