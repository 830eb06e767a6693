#include "webgpu/sampler.h"

#include <algorithm>

#include "base/error.h"

namespace weft::gpu {
namespace {

// These mirror sample.wgsl.
constexpr uint32_t kThreads = 256;
constexpr uint32_t kBins = 2048;
constexpr uint32_t kStateBytes = (5 + 4 * kThreads + kBins) * 4;
constexpr uint32_t kInPrompt = 1U << 31;
constexpr Token kBroken = UINT32_MAX;

struct Settings {
  float repetition_penalty, presence_penalty, frequency_penalty, temperature;
  uint32_t top_k;
  float top_p, min_p;
  uint32_t history_start;
};

}  // namespace

Sampler::Sampler(Device& device, uint32_t vocabulary)
    : device_(device),
      vocabulary_(vocabulary),
      settings_(device, kMaxSequences * sizeof(Settings)),
      last_sampled_(device, kMaxSequences * sizeof(Token)),
      sampled_(device, (kSlots + 1) * sizeof(Token)),
      history_(device, vocabulary * sizeof(uint32_t)) {}

Sampling Sampler::sampling_of(SequenceId sequence) const {
  const auto found = samplings_.find(sequence);
  return found == samplings_.end() ? Sampling{} : found->second;
}

Task<> Sampler::start(SequenceId sequence, const Sampling& sampling, std::span<const Token> prompt) {
  if (sequence >= kMaxSequences) fail(ErrorKind::invalid_input, "the GPU runs at most {} sequences", kMaxSequences);
  // Sequences without penalties share row 0, whose counts then have no effect.
  uint32_t history_row = 0;
  if (sampling.penalized()) {
    history_row = history_rows_.try_emplace(sequence, history_rows_.size() + 1).first->second;
    const uint64_t row_bytes = uint64_t{vocabulary_} * sizeof(uint32_t);
    if (const uint64_t needed = (history_row + 1) * row_bytes; needed > history_.size_bytes()) {
      if (needed > device_.capabilities().binding_bytes) {
        fail(ErrorKind::out_of_memory, "this GPU cannot keep penalties for {} sequences", history_row);
      }
      Buffer grown(device_, needed);
      co_await device_.finish();
      device_.copy(history_.whole(), grown.id(), 0);
      history_ = std::move(grown);
      ++generation_;
    }
    std::vector<uint32_t> seen(vocabulary_);
    for (const Token token : prompt) seen[token] = kInPrompt;
    history_.write(history_row * row_bytes, std::span(seen));
  }
  const Settings settings{sampling.repetition_penalty,
                          sampling.presence_penalty,
                          sampling.frequency_penalty,
                          sampling.greedy() ? 0 : sampling.temperature,
                          sampling.top_k,
                          sampling.top_p,
                          sampling.min_p,
                          history_row * vocabulary_};
  settings_.write(sequence * sizeof(Settings), std::span(&settings, 1));
  samplings_[sequence] = sampling;
}

SamplingShape Sampler::shape_of(std::span<const Row> rows) const {
  SamplingShape shape;
  for (const Row& row : rows) {
    if (!row.output) continue;
    const Sampling sampling = sampling_of(row.sequence);
    ++shape.outputs;
    shape.penalized |= sampling.penalized();
    if (sampling.greedy()) continue;
    shape.draws = true;
    shape.top_k |= sampling.top_k > 0 && sampling.top_k < vocabulary_;
    shape.top_p |= sampling.top_p < 1;
  }
  return shape;
}

void Sampler::plan(Planner& planner, const SamplingShape& shape, const Activation& logits) {
  const uint32_t span = std::max(4U, divide_up(vocabulary_, kThreads * kThreads));
  const uint32_t blocks = divide_up(vocabulary_, kThreads * span);
  const Scratch::Lease states = planner.scratch.lease(shape.outputs, kStateBytes);
  const auto launch = [&](std::string_view kernel, uint32_t workgroups) -> Launch& {
    Launch& added = planner.launch(std::string(kernel), kernel, kThreads, {workgroups, shape.outputs, 1});
    added.cost.bytes = uint64_t{shape.outputs} * (workgroups == 1 ? kStateBytes : vocabulary_ * sizeof(float));
    return added.sum(1, kThreads)
        .set({{"VOCABULARY", vocabulary_},
              {"LOGIT_STRIDE", logits.quads() * 4},
              {"SPAN", span},
              {"BLOCKS", blocks},
              {"THREAD_BINS", kBins / kThreads},
              {"PENALIZED", shape.penalized},
              {"WEIGHED", shape.top_p}})
        .bind({{"settings", settings_.whole()},
               {"states", states->whole()},
               {"logits", logits.binding()},
               {"history", history_.whole()},
               {"sampled", sampled_.whole()}});
  };

  launch("sample_blocks", blocks);
  launch("sample_summary", 1).set({{"CUTS", shape.top_k || shape.top_p}});
  if (!shape.draws) return;
  for (const bool by_weight : {false, true}) {
    if (!(by_weight ? shape.top_p : shape.top_k)) continue;
    for (const bool fine : {false, true}) {
      launch("sample_histogram", blocks).set({{"BY_WEIGHT", by_weight}, {"FINE", fine}});
      launch("sample_cut", 1).set({{"BY_WEIGHT", by_weight}, {"FINE", fine}});
    }
  }
  launch("sample_weigh", blocks);
  launch("sample_draw", 1);
}

void Sampler::make_room(uint32_t tokens) {
  if (used_slots_ + tokens > kSlots) read_slots();
}

void Sampler::read_slots() {
  if (used_slots_ == 0) return;
  unrequested_.push_back({device_.start_read(sampled_.part(0, used_slots_ * sizeof(Token))), used_slots_});
  used_slots_ = 0;  // the read is ordered before later steps, so they can reuse the slots
}

void Sampler::request() {
  read_slots();
  requests_.push_back(std::exchange(unrequested_, {}));
}

Task<std::vector<Token>> Sampler::receive() {
  const std::vector<Read> reads = std::move(requests_.at(0));
  requests_.pop_front();
  std::vector<Token> tokens;
  for (const Read& read : reads) {
    tokens.resize(tokens.size() + read.tokens);
    co_await device_.finish_read(read.id, std::as_writable_bytes(std::span(tokens).last(read.tokens)));
  }
  if (std::ranges::count(tokens, kBroken) > 0) fail_not_finite();
  co_return tokens;
}

void fail_not_finite() {
  fail(ErrorKind::numeric,
       "the logits are not finite: the weights are damaged, or keys or values exceed the GPU's f16 cache");
}

}  // namespace weft::gpu
