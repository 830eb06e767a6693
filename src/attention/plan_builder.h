#pragma once

#include <cstdint>
#include <span>

#include "attention/plan.h"

namespace weft::attention {

// What a binding may span, less the room to align its start. Kernels count bytes in u32.
uint64_t window_limit(const gpu::Capabilities& device);

// The part of a view's buffer that a kernel is given.
struct Window {
  gpu::Binding binding;
  uint64_t first_byte;  // of the view, within the binding
};

// Collects a plan's launches, uniforms and scratch sizes, and plans copies between views.
class PlanBuilder {
 public:
  explicit PlanBuilder(const gpu::Capabilities& device) : limit_(window_limit(device)) {}

  gpu::Launch& add(gpu::Launch launch) { return plan_.submissions.back().emplace_back(std::move(launch)); }
  void start_submission() { plan_.submissions.emplace_back(); }

  // An empty view gets the unused buffer, since WebGPU binds nothing empty.
  Window window(const View& view);
  gpu::Binding scratch(Slot slot, uint64_t size_bytes);
  gpu::Binding uniform(std::span<const uint32_t> words);

  // `to` may have longer rows, which end in zeros, and another type: f16 or bf16 from f32, or f32 from an integer.
  void copy(const View& from, const View& to);

  Plan take() { return std::move(plan_); }

 private:
  void copy_part(const View& from, const View& to);

  uint64_t limit_;
  Plan plan_{.submissions = {{}}};
};

// Whether its rows are whole units of this many bytes, and start on one.
bool is_aligned(const View& view, uint64_t unit_bytes);

}  // namespace weft::attention
