#include "attention/plan_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace weft::attention {
namespace {

constexpr int kPlanVersion = 1;
constexpr std::array<const char*, 3> kBindingTypes = {"uniform", "read-only-storage", "storage"};

Json buffers_json(const Problem& problem, const Plan& plan) {
  Json buffers = Json::object();
  for (size_t slot = 0; slot < kSlotNames.size(); ++slot) {
    const std::string buffer(kSlotNames[slot]);
    if (slot >= kTensors) {
      if (plan.scratch_bytes[slot] > 0) buffers[buffer] = {{"role", "scratch"}, {"bytes", plan.scratch_bytes[slot]}};
    } else if (const std::optional<View>& view = problem.views[slot]) {
      buffers[buffer] = {{"role", slot < kInputs ? "input" : "output"},
                         {"bytes", view->count() > 0 ? view->end_byte() : 0},
                         {"dtype", name(view->type)}};
      if (slot >= kInputs) buffers[buffer]["shape"] = problem.output_shape(Slot(slot));
    }
  }
  return buffers;
}

}  // namespace

std::string plan_json(const Problem& problem, const Plan& plan) {
  std::vector<gpu::Shader> shaders;
  std::vector<gpu::ComposedShader> composed;
  Json kernels = Json::array(), submissions = Json::array();
  for (const std::vector<gpu::Launch>& launches : plan.submissions) {
    Json dispatches = Json::array();
    for (const gpu::Launch& launch : launches) {
      const size_t kernel = std::ranges::find(shaders, launch.shader) - shaders.begin();
      if (kernel == shaders.size()) {
        shaders.push_back(launch.shader);
        const gpu::ComposedShader& shader = composed.emplace_back(compose(launch.shader));
        Json layout = Json::array();
        for (const gpu::Binding::Access access : shader.layout) layout.push_back(kBindingTypes[size_t(access)]);
        kernels.push_back({{"name", launch.shader.fragments[0]}, {"layout", layout}, {"wgsl", shader.wgsl}});
      }
      Json bindings = Json::array();
      for (const std::string& variable : composed[kernel].binding_names) {
        const auto [slot, offset, size] = launch.bindings.at(variable);
        bindings.push_back({{"buffer", kSlotNames[size_t(slot)]}, {"offset", offset}, {"size", size}});
      }
      dispatches.push_back({{"kernel", kernel}, {"workgroups", launch.workgroups}, {"bindings", bindings}});
    }
    submissions.push_back(dispatches);
  }
  return Json{{"version", kPlanVersion},
              {"variant", plan.variant ? plan.variant->name : "none"},
              {"buffers", buffers_json(problem, plan)},
              {"uniforms", plan.uniforms},
              {"kernels", kernels},
              {"submissions", submissions}}
      .dump();
}

}  // namespace weft::attention
