#include "attention/plan.h"

#include <algorithm>
#include <bit>

#include "attention/plan_builder.h"
#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/error.h"
#include "webgpu/attention_kernels.h"

namespace weft::attention {
namespace {

using gpu::AttentionKernel;

constexpr auto kVariants = std::to_array<Variant>({
    {"online", AttentionKernel::rows, false, false, "an online softmax for a few rows"},
    {"split_k", AttentionKernel::rows, true, false, "the same with the keys split, for decoding and short queries"},
    {"flash", AttentionKernel::tiles, false, false, "flash attention in f32 tiles"},
    {"flash_split_kv", AttentionKernel::tiles, true, false, "the same with the keys split"},
    {"flash_subgroups", AttentionKernel::shuffled_tiles, false, false, "f32 tiles that reduce by subgroup shuffles"},
    {"flash_subgroups_split_kv", AttentionKernel::shuffled_tiles, true, false, "the same with the keys split"},
    {"flash_matrices", AttentionKernel::matrices, false, false, "flash attention on f16 subgroup matrices"},
    {"flash_matrices_split_kv", AttentionKernel::matrices, true, false, "the same with the keys split"},
    {"materialized", AttentionKernel::tiles, false, true, "scores, softmax and product apart, in chunks of heads"},
});

constexpr uint64_t kMaxGrid = 65535;
constexpr uint64_t kMaxScoreBytes = 128 << 20;
// About a fifth of a second on a phone's GPU. Drivers reset a device whose submissions take seconds.
constexpr double kMaxSubmittedOperations = 1e11;
constexpr double kMatrixSpeedup = 4;
constexpr uint32_t kSoftmaxThreads = 64;

uint32_t narrow(uint64_t value) { return static_cast<uint32_t>(value); }

// Kernels read heads in octets, and masks and scores in quads.
uint64_t unit_of(Slot slot) { return slot == kMask || slot == kScoreOutput ? 4 : 8; }

// The tensor as the kernels need it: dense, with rows of whole units, the past included, and integers as f32.
View staged_view(const Problem& problem, Slot slot) {
  static constexpr std::array<Slot, kTensors> kStaging = {kStagedQ, kStagedK, kStagedV, kStagedMask, kUnused, kUnused,
                                                          kUnused,  kStagedY, kUnused,  kUnused,     kScores};
  const View& view = problem[slot];
  Extents shape = view.shape;
  shape[kColumn] = round_up(std::max<uint64_t>(shape[kColumn], 1), unit_of(slot));
  if (slot == kK || slot == kV) shape[kPosition] = problem.keys();
  const bool widened = slot == kScoreOutput || view.type > Type::boolean;
  return View::dense(kStaging[slot], widened ? Type::f32 : view.type, shape);
}

View scores_view(const Problem& problem) {
  return View::dense(kScores, Type::f32,
                     {problem.batches(), problem.heads(), problem.queries(), round_up(problem.keys(), 4)});
}

std::optional<Slot> oversized(const Problem& problem, const gpu::Capabilities& device) {
  for (const Slot slot : {kK, kV, kQ, kY, kMask, kScoreOutput}) {
    if (!problem.has(slot)) continue;
    if (std::max(problem[slot].size_bytes(), staged_view(problem, slot).size_bytes()) > window_limit(device))
      return slot;
  }
  return std::nullopt;
}

gpu::AttentionShape shape_of(const Problem& problem) {
  const auto octets = [&](Slot slot) { return narrow(staged_view(problem, slot).shape[kColumn] / 8); };
  auto keys = static_cast<int64_t>(problem.unmasked_keys());
  keys = std::min(keys, problem.left + problem.right + 1);
  if (!problem.has(kLengths)) keys = std::min(keys, problem.position + int64_t(problem.queries()) + problem.right);
  return {.streams = narrow(std::min(problem.batches() * problem.kv_heads(), kMaxGrid + 1)),
          .rows = narrow(std::min(problem.queries() * problem.group(), kMaxGrid + 1)),
          .keys = narrow(keys),
          .key_octets = octets(kK),
          .value_octets = octets(kV),
          .halves = problem[kK].type == Type::f16 && problem[kV].type == Type::f16};
}

struct Strategy {
  const Variant* variant;
  uint32_t splits;
};

// The one place that picks.
Strategy choose(const Problem& problem, const gpu::Tuning& tuning, const Variant* forced) {
  const gpu::AttentionShape shape = shape_of(problem);
  if (forced) return {forced, forced->split ? std::max(attention_splits(tuning, shape, forced->kernel), 2U) : 1};
  // Masked scores that are wanted anyway leave only the last product to do.
  if (problem.has(kScoreOutput) && problem.score_stage >= 2) return {&kVariants.back(), 1};
  const AttentionKernel kernel = attention_kernel(tuning, shape);
  const uint32_t splits = attention_splits(tuning, shape, kernel);
  const auto matches = [&](const Variant& v) { return v.kernel == kernel && v.split == (splits > 1); };
  return {&*std::ranges::find_if(kVariants, matches), splits};
}

// In units of what one submission may take.
double load_of(const Problem& problem, const Strategy& strategy) {
  const gpu::AttentionShape shape = shape_of(problem);
  const bool all_keys = strategy.variant->materialized || problem.has(kScoreOutput);
  const double operations = 16.0 * shape.streams * shape.rows * double(all_keys ? problem.keys() : shape.keys) *
                            (shape.key_octets + shape.value_octets);
  const bool quick = strategy.variant->kernel == AttentionKernel::matrices && !all_keys;
  return operations / kMaxSubmittedOperations / (quick ? kMatrixSpeedup : 1);
}

void require_variant(const Problem& problem, const gpu::Tuning& tuning, const Variant& variant) {
  if (can_run(problem, tuning, variant)) return;
  const std::string_view needs = variant.kernel == AttentionKernel::rows ? "head sizes of at most 512"
                                 : variant.kernel == AttentionKernel::matrices
                                     ? "subgroup matrices, f16 tensors and a head size for K of at most 512"
                                     : "subgroups as wide as its teams of threads";
  fail(ErrorKind::unsupported, "the variant {} needs {}", variant.name, needs);
}

class Planner {
 public:
  Planner(const gpu::Tuning& tuning, const Variant* forced)
      : tuning_(tuning),
        forced_(forced),
        limit_(window_limit(tuning.capabilities())),
        builder_(tuning.capabilities()) {}

  Plan plan(const Problem& problem) {
    join_presents(problem);
    const Variant* first = nullptr;
    if (problem.wants(kY) || problem.wants(kScoreOutput)) {
      if (forced_) require_variant(problem, tuning_, *forced_);
      double load = 0;
      for (const Problem& part : split_problem(problem, [&](const Problem& part) { return fits(part); })) {
        require_bindings(part, tuning_.capabilities());
        const Strategy strategy = choose(part, tuning_, forced_);
        if (load > 0 && load + load_of(part, strategy) > 1) {
          builder_.start_submission();
          load = 0;
        }
        load += load_of(part, strategy);
        plan_part(part, strategy);
        if (!first) first = strategy.variant;
      }
    }
    Plan plan = builder_.take();
    plan.variant = first;
    return plan;
  }

 private:
  bool fits(const Problem& part) const {
    const gpu::AttentionShape shape = shape_of(part);
    if (shape.streams > kMaxGrid || shape.rows > kMaxGrid || oversized(part, tuning_.capabilities())) return false;
    const Strategy strategy = choose(part, tuning_, forced_);
    if (strategy.splits > 1 && partial_bytes(shape, strategy.splits) > limit_) return false;
    const bool scores = strategy.variant->materialized || part.has(kScoreOutput);
    if (scores && scores_view(part).size_bytes() > std::min(limit_, kMaxScoreBytes)) return false;
    return load_of(part, strategy) <= 1;
  }

  void join(const Problem& problem, Slot slot, const View& joined) {
    const uint64_t past = problem.past_keys();
    if (past > 0) builder_.copy(problem[slot == kK ? kPastKey : kPastValue], joined.slice(kPosition, 0, past));
    builder_.copy(problem[slot], joined.slice(kPosition, past, problem.keys() - past));
  }

  void join_presents(const Problem& problem) {
    if (problem.has(kPresentKey)) join(problem, kK, problem[kPresentKey]);
    if (problem.has(kPresentValue)) join(problem, kV, problem[kPresentValue]);
  }

  bool in_place(const View& view, Slot slot) const {
    if (view.count() == 0) return view.shape[kColumn] > 0;
    return view.type <= Type::boolean && is_aligned(view, unit_of(slot) * bytes_of(view.type)) &&
           view.end_byte() - view.first_byte() <= limit_;
  }

  // An input where the kernels can read it. Consecutive parts often share their keys, which are then staged once.
  View readable(const Problem& part, Slot slot) {
    const bool cached = (slot == kK || slot == kV) && part.past_keys() > 0;
    const Slot present = slot == kK ? kPresentKey : kPresentValue;
    if (!cached && in_place(part[slot], slot)) return part[slot];
    if (cached && part.has(present) && in_place(part[present], slot)) return part[present];
    const View staged = staged_view(part, slot);
    const Sources sources(part[slot], cached ? part.views[slot == kK ? kPastKey : kPastValue] : std::nullopt);
    if (std::exchange(staged_[slot], sources) == sources) return staged;
    cached ? join(part, slot, staged) : builder_.copy(part[slot], staged);
    return staged;
  }

  // Sets the bindings and uniforms that all of a part's kernels share, and returns where Y goes.
  View bind_operands(const Problem& part) {
    bindings_.clear();
    words_.clear();
    const auto bind = [&](std::string_view name, const View& view, uint64_t unit) {
      const Window window = builder_.window(view);
      bindings_[name] = window.binding;
      words_.push_back(narrow(window.first_byte / bytes_of(view.type) / unit));
      for (const Axis axis : {kBatch, kHead, kPosition}) words_.push_back(narrow(view.step(axis) / unit));
    };
    const View absent = View::dense(kUnused, Type::f32, {});
    const View result = !part.wants(kY) ? absent : in_place(part[kY], kY) ? part[kY] : staged_view(part, kY);
    bind("query_octets", readable(part, kQ), 8);
    bind("key_octets", readable(part, kK), 8);
    bind("value_octets", readable(part, kV), 8);
    bind("mask", part.has(kMask) ? readable(part, kMask) : absent, 4);
    bind("result", result, 4);
    const Window lengths = builder_.window(part.views[kLengths].value_or(absent));
    bindings_["lengths"] = lengths.binding;

    const auto put = [&](auto... values) { (words_.push_back(static_cast<uint32_t>(values)), ...); };
    const auto bits = [](double value) { return std::bit_cast<uint32_t>(static_cast<float>(value)); };
    put(part.kv_heads(), part.group(), part.queries(), part.keys(), part.unmasked_keys());
    put(part.has(kLengths) ? lengths.first_byte / 8 : ~0U, part.position, part.left, part.right);
    put(bits(part.scale), bits(part.softcap), part.narrow_softmax == Type::f16 ? 13 : 16);
    return result;
  }

  gpu::Launch& add(gpu::Launch launch, const Problem& part, uint32_t stage = 2) {
    std::vector<uint32_t> words = words_;
    words.push_back(stage);
    return builder_.add(std::move(launch))
        .set({{"NARROWED", part.narrow_softmax.has_value()}, {"SPLITS", 1U}})
        .bind(bindings_)
        .bind({{"problem", builder_.uniform(words)}});
  }

  static gpu::Launch& with_key_type(gpu::Launch& launch, const Problem& part) {
    return launch.set({{"KEY_F32", part[kK].type == Type::f32}, {"KEY_BF16", part[kK].type == Type::bf16}});
  }

  static gpu::Launch& with_source(gpu::Launch& launch, const Problem& part) {
    const auto mask = part.has(kMask) ? std::optional(staged_view(part, kMask).type) : std::nullopt;
    return with_key_type(launch, part)
        .use("attention_tensors")
        .set({{"VALUE_F32", part[kV].type == Type::f32},
              {"VALUE_BF16", part[kV].type == Type::bf16},
              {"SOFTCAP", part.softcap > 0},
              {"MASKED", mask.has_value()},
              {"MASK_BOOL", mask == Type::boolean},
              {"MASK_F32", mask == Type::f32},
              {"MASK_HALF", mask == Type::f16 || mask == Type::bf16},
              {"MASK_BF16", mask == Type::bf16}});
  }

  void plan_scores(const Problem& part, uint32_t stage) {
    gpu::AttentionShape shape = shape_of(part);
    shape.value_octets = 8;  // the same kernel for any values
    gpu::Launch launch = products_launch(tuning_, shape, "attention_scores");
    launch.cost.name = "scores";
    launch.workgroups[2] = narrow(std::min<uint64_t>(divide_up(part.keys(), 128), 64));
    with_source(add(std::move(launch), part, stage), part);
  }

  void plan_softmax(const Problem& part) {
    const gpu::AttentionShape shape = shape_of(part);
    const gpu::Shader shader{{"attention_softmax"}, {{"THREADS", kSoftmaxThreads}, {"VALUE_OCTETS", 0U}}};
    add({{"softmax"}, shader, {}, {shape.streams, shape.rows, 1}}, part).sum(1, kSoftmaxThreads);
  }

  // Takes the scores through their stages as far as needed, and copies out the one that is wanted.
  void materialize(const Problem& part, bool probabilities) {
    const View scores = scores_view(part);
    bindings_["scores"] = builder_.window(scores).binding;
    if (part.keys() == 0) return;
    for (uint32_t stage = 0; stage < 4; ++stage) {
      const bool wanted = part.has(kScoreOutput) && part.score_stage == stage;
      const bool passed = stage >= 2 && (probabilities || (part.has(kScoreOutput) && part.score_stage == 3));
      if (wanted || passed) stage < 3 ? plan_scores(part, stage) : plan_softmax(part);
      if (wanted) builder_.copy(scores.slice(kColumn, 0, part.keys()), part[kScoreOutput]);
    }
  }

  void plan_part(const Problem& part, const Strategy& strategy) {
    const View result = bind_operands(part);
    const bool materialized = strategy.variant->materialized;
    if (materialized || part.has(kScoreOutput)) materialize(part, materialized && part.wants(kY));
    if (!part.wants(kY)) return;

    const gpu::AttentionShape shape = shape_of(part);
    if (strategy.splits > 1) bindings_["partials"] = builder_.scratch(kPartials, partial_bytes(shape, strategy.splits));
    gpu::Launch* last = &add(materialized ? products_launch(tuning_, shape, "attention_apply")
                                          : attention_launch(tuning_, shape, strategy.variant->kernel, strategy.splits),
                             part);
    with_source(*last, part);
    if (strategy.splits > 1) last = &with_key_type(add(merge_launch(shape, strategy.splits), part), part);
    last->use("attention_result");
    if (result.slot != kY) builder_.copy(result.slice(kColumn, 0, part[kY].shape[kColumn]), part[kY]);
  }

  using Sources = std::pair<View, std::optional<View>>;  // a tensor and its past

  const gpu::Tuning& tuning_;
  const Variant* forced_;
  uint64_t limit_;
  PlanBuilder builder_;
  std::array<std::optional<Sources>, kInputs> staged_;
  gpu::Bindings bindings_;
  std::vector<uint32_t> words_;  // of attention_problem.wgsl
};

}  // namespace

std::span<const Variant> all_variants() { return kVariants; }

const Variant* variant_named(std::string_view name) {
  std::string known = "auto";
  for (const Variant& variant : kVariants) {
    if (variant.name == lower_case(name)) return &variant;
    known.append(", ").append(variant.name);
  }
  if (lower_case(name) != "auto") fail(ErrorKind::invalid_input, "there is no variant '{}'; there are {}", name, known);
  return nullptr;
}

bool can_run(const Problem& problem, const gpu::Tuning& tuning, const Variant& variant) {
  return can_attend(tuning, shape_of(problem), variant.kernel);
}

bool fits_bindings(const Problem& problem, const gpu::Capabilities& device) { return !oversized(problem, device); }

void require_bindings(const Problem& problem, const gpu::Capabilities& device) {
  if (const std::optional<Slot> slot = oversized(problem, device)) {
    fail(ErrorKind::out_of_memory, "one {} of {} does not fit this GPU's largest binding, {} MiB",
         *slot == kK || *slot == kV ? "head" : "row", kSlotNames[*slot], device.binding_bytes >> 20U);
  }
}

void require_gpu_types(const Problem& problem) {
  if (const std::optional<Slot> slot = problem.first_f64()) {
    fail(ErrorKind::unsupported, "{} is f64, which WGSL lacks; use the device cpu", kSlotNames[*slot]);
  }
}

Plan plan_problem(const Problem& problem, const gpu::Tuning& tuning, const Variant* forced) {
  require_gpu_types(problem);
  return Planner(tuning, forced).plan(problem);
}

}  // namespace weft::attention
