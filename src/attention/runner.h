#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attention/host_memory.h"
#include "attention/plan.h"
#include "base/task.h"
#include "graph/device_choice.h"

namespace weft::attention {

struct Options {
  DeviceChoice device = DeviceChoice::automatic;
  std::optional<KernelTier> kernels;  // by default the best that pass a self-check
  uint32_t threads = 0;               // on the CPU; 0 for one a core
};

// How to compute on a GPU.
struct Method {
  std::string variant = "auto";
  std::string tuning;  // "name=value,..."
};

using InputBytes = std::map<std::string, std::span<const std::byte>>;  // under the names of the call's inputs

struct Output {
  TensorInfo info;
  std::vector<std::byte> bytes;
};

struct Result {
  std::map<std::string, Output> outputs;
  std::string variant;  // or "cpu"
};

// Runs the operator on tensors in host memory, and keeps its device and kernels between calls:
//
//   auto runner = Runner::open({}).get();
//   const TensorInfo info{"f32", {1, 8, 100, 64}};
//   const Call call{.inputs = {{"Q", info}, {"K", info}, {"V", info}}, .attributes = {{"is_causal", 1}}};
//   const Result result = runner->run(call, {{"Q", q}, {"K", k}, {"V", v}}, {}).get();
class Runner {
 public:
  static Task<std::unique_ptr<Runner>> open(Options options);

  // The bytes must outlive the task, and one run must end before the next starts. With the device `automatic`, f64
  // runs on the CPU.
  Task<Result> run(Call call, InputBytes inputs, Method method);

  // Null on the CPU.
  const gpu::Capabilities* gpu() const { return device_ ? &device_->capabilities() : nullptr; }
  // A line for each tier that failed its self-check.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  explicit Runner(Options options) : options_(options) {}

  Task<bool> open_gpu(KernelTier tier);
  Task<> self_check();
  Task<std::string> run_on_gpu(const Problem& problem, HostMemory& memory, const Method& method);
  Task<> run_plan(const Plan& plan, const Problem& part, HostMemory& memory);

  Options options_;
  std::unique_ptr<gpu::Device> device_;
  std::optional<gpu::KernelCache> kernels_;
  std::vector<std::string> notices_;
};

}  // namespace weft::attention
