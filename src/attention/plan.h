#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "attention/problem.h"
#include "webgpu/attention_tuning.h"
#include "webgpu/launch.h"

namespace weft::attention {

// A way to compute Y on a GPU.
struct Variant {
  std::string_view name;
  gpu::AttentionKernel kernel;
  bool split;         // workgroups share a row's keys, and their states are merged
  bool materialized;  // the scores pass through memory
  std::string_view summary;
};

std::span<const Variant> all_variants();

// Null for "auto". Throws for an unknown name.
const Variant* variant_named(std::string_view name);

// The dispatches of a problem. Their bindings have a Slot for a buffer id, and offsets that are multiples of 256.
struct Plan {
  const Variant* variant = nullptr;  // of the first part; null if nothing is left to attend
  std::vector<std::vector<gpu::Launch>> submissions;
  std::vector<uint32_t> uniforms;
  std::array<uint64_t, kSlotNames.size()> scratch_bytes{};  // from kTensors on
};

// A pure function. Throws `unsupported` for f64 or a variant that the device cannot run on this problem.
Plan plan_problem(const Problem& problem, const gpu::Tuning& tuning, const Variant* forced);

bool can_run(const Problem& problem, const gpu::Tuning& tuning, const Variant& variant);

// Whether each tensor, laid out for the kernels, fits in a binding.
bool fits_bindings(const Problem& problem, const gpu::Capabilities& device);
// Throws `out_of_memory`, naming the tensor, unless it does.
void require_bindings(const Problem& problem, const gpu::Capabilities& device);
// Throws `unsupported`, naming the tensor, if one is f64.
void require_gpu_types(const Problem& problem);

}  // namespace weft::attention
