#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "webgpu/planner.h"

namespace weft::gpu {

// Which sampling kernels a step needs: those that any of its outputs does.
struct SamplingShape {
  uint32_t outputs = 0;
  bool penalized = false;
  bool draws = false;
  bool top_k = false;
  bool top_p = false;
  bool masked = false;
  bool logprobs = false;

  auto operator<=>(const SamplingShape&) const = default;
};

// Samples on the device, keeps each sequence's last token there, and brings tokens back without stalling it.
class Sampler {
 public:
  static constexpr uint32_t kMaxSequences = 1024;

  Sampler(Device& device, uint32_t vocabulary);

  Task<> start(SequenceId sequence, const Sampling& sampling, std::span<const Token> prompt,
               std::span<const Token> generated);
  void allow_only(SequenceId sequence, uint32_t position, const TokenMask& mask);
  SamplingShape shape_of(std::span<const Row> rows) const;
  void plan(Planner& planner, const SamplingShape& shape, const Activation& logits);

  float draw(const Row& row) const { return sampling_draw(sequence_of(row).sampling.seed, row.position); }
  // Tokens wait for `request` in slots. A step makes room for all of its own, then takes them one by one.
  void make_room(const SamplingShape& shape);
  uint32_t take_slot() { return used_slots_++; }
  uint32_t spare_slot() const { return kSlots; }
  void request();
  Task<std::vector<Token>> receive();
  Logprobs received_logprobs(size_t index) const { return received_logprobs_.at(index); }

  Binding last_sampled() const { return last_sampled_.whole(); }
  // Counts the times that a buffer was replaced.
  uint32_t generation() const { return generation_; }
  uint64_t size_bytes() const { return notes_.size_bytes(); }

 private:
  static constexpr uint32_t kSlots = 4096;

  struct Read {
    ReadId id;
    uint32_t tokens;
    std::optional<ReadId> logprobs;
  };

  struct Sequence {
    Sampling sampling;
    uint32_t notes_start = 0;  // of its own row, if it ever needed one
    std::optional<uint32_t> masked_position;
  };

  const Sequence& sequence_of(const Row& row) const;
  uint32_t note_words() const;
  Task<uint32_t> add_notes();
  void read_slots();

  Device& device_;
  uint32_t vocabulary_;
  std::map<SequenceId, Sequence> sequences_;
  Buffer settings_, last_sampled_, sampled_, logprobs_, notes_;
  uint32_t generation_ = 0;
  uint32_t used_slots_ = 0;
  bool slots_have_logprobs_ = false;
  std::vector<Logprobs> received_logprobs_;
  std::vector<Read> unrequested_;
  std::deque<std::vector<Read>> requests_;
};

[[noreturn]] void fail_not_finite();

}  // namespace weft::gpu
