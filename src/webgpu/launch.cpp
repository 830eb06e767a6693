#include "webgpu/launch.h"

#include <cmath>

#include "base/arithmetic.h"

namespace weft::gpu {

Launch& Launch::use(std::string_view fragment) {
  shader.fragments.push_back(fragment);
  return *this;
}

Launch& Launch::set(Constants constants) {
  shader.constants.merge(constants);
  return *this;
}

Launch& Launch::bind(Bindings more) {
  bindings.merge(more);
  return *this;
}

Launch& Launch::sum(uint32_t totals, uint32_t terms) {
  const auto folds = static_cast<uint32_t>(std::sqrt(terms));
  return set({{"TOTALS", totals}, {"TERMS", terms}, {"FOLDS", folds}, {"FOLD_TERMS", divide_up(terms, folds)}});
}

Dispatch KernelCache::dispatch(const Launch& launch) {
  auto kernel = kernels_.find(launch.shader);
  if (kernel == kernels_.end()) {
    ComposedShader composed = compose(launch.shader);
    const KernelId id = device_.compile(composed.wgsl, composed.layout);
    kernel = kernels_.emplace(launch.shader, Kernel{id, std::move(composed.binding_names)}).first;
  }
  Dispatch dispatch{.kernel = kernel->second.id, .workgroups = launch.workgroups};
  for (const std::string& name : kernel->second.binding_names) dispatch.bindings.push_back(launch.bindings.at(name));
  return dispatch;
}

}  // namespace weft::gpu
