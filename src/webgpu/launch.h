#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "webgpu/device.h"
#include "webgpu/shader.h"

namespace weft::gpu {

using Bindings = std::map<std::string_view, Binding>;

// What a dispatch does, for profiles and for sizing submissions.
struct Cost {
  std::string name;
  uint64_t bytes = 0;
  uint64_t operations = 0;
  uint64_t key_bytes = 0;       // attention reads this much more for each cached position,
  uint64_t key_operations = 0;  // and does this much for each that a row sees
};

// A dispatch before its kernel is compiled. Bindings that the composed kernel does not declare are left out.
struct Launch {
  Cost cost;
  Shader shader;
  Bindings bindings;
  std::array<uint32_t, 3> workgroups;

  Launch& use(std::string_view fragment);
  Launch& set(Constants constants);
  Launch& bind(Bindings more);
  // Sizes totals.wgsl, which adds up `totals` sums of `terms` terms.
  Launch& sum(uint32_t totals, uint32_t terms);
};

// Compiles each distinct shader once.
class KernelCache {
 public:
  explicit KernelCache(Device& device) : device_(device) {}

  Dispatch dispatch(const Launch& launch);

 private:
  struct Kernel {
    KernelId id;
    std::vector<std::string> binding_names;
  };

  Device& device_;
  std::map<Shader, Kernel> kernels_;
};

}  // namespace weft::gpu
