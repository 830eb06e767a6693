#pragma once

#include <span>
#include <vector>

#include "cpu/cpu_backend.h"
#include "cpu/int8_product.h"
#include "cpu/kv_cache.h"
#include "cpu/plan.h"
#include "cpu/weights.h"

namespace weft::cpu {

// Runs a plan's steps on the kernels.
class Executor {
 public:
  // Enough rows to repay a pass over the weights, and few enough for their activations to stay in the processor's
  // cache.
  static constexpr size_t kChunkRows = 256;
  static_assert(kChunkRows <= History::kMostStepRows);

  Executor(const Graph& graph, const Weights& weights, KvCache& cache, Workspace& workspace);

  // Runs at most kChunkRows rows, for which the cache has room, and writes the output rows' logits. Each kernel's share
  // is added to `times` if that is given.
  void run(std::span<const Row> rows, float* logits, std::vector<KernelTime>* times);

  void observe(Observer observer) { observer_ = std::move(observer); }

  uint64_t scratch_bytes() const;

 private:
  // The factors of one kind of RoPE for the current rows, which all its layers share.
  struct Rotations {
    const op::Rope* rope;
    bool outputs_only;
    std::vector<float> factors;
  };

  Activations result(const Step& step) const;
  Activations input(const Step& step, size_t index = 0) const { return result(plan_.steps[step.inputs[index]]); }
  std::span<const Row> rows_of(const Step& step) const { return step.outputs_only ? output_rows_ : rows_; }
  const float* vector(std::optional<WeightId> id) const { return id ? weights_.vector(*id) : nullptr; }
  const float* rotations(const op::Rope& rope, const Step& step);
  // Calls `body(row, state)` for each row in order, on the part of a recurrent op's state that starts at `first`.
  template <class Body>
  void recur(uint32_t state_slot, size_t first, std::span<float> state, const Body& body);
  template <class Body>
  void for_each_row(const Step& step, const Body& body);

  void run(const op::Embed& embed, const Step& step);
  void run(const op::Norm& norm, const Step& step);
  void run(const op::Linear& linear, const Step& step);
  void run(const op::Rope& rope, const Step& step);
  void run(const op::Attention& attention, const Step& step);
  void run(op::Activation activation, const Step& step);
  void run(op::Add add, const Step& step);
  void run(op::Multiply multiply, const Step& step);
  void run(op::SelectOutputs select, const Step& step);
  void run(op::Softcap cap, const Step& step);
  void run(const op::Scale& scale, const Step& step);
  void run(const op::Slice& slice, const Step& step);
  void run(const op::Convolution& convolution, const Step& step);
  void run(const op::DeltaRule& rule, const Step& step);

  // The steps that run together with this one: all the products of its input.
  std::span<const Step> batch_from(const Step& step) const;
  void record(std::span<const Step> batch, double seconds, std::vector<KernelTime>& times) const;

  const Weights& weights_;
  KvCache& cache_;
  Workspace& workspace_;
  Plan plan_;
  std::vector<Buffer> buffers_;
  std::vector<Rotations> rotations_;
  std::vector<Product> products_;
  Observer observer_;

  std::span<const Row> rows_;
  std::vector<Row> output_rows_;
  std::span<const History::Access> accesses_;
  float* logits_ = nullptr;
};

}  // namespace weft::cpu
