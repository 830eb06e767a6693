#pragma once

#include "cpu_fixtures.h"
#include "webgpu/gpu_backend.h"

namespace weft::gpu {

using cpu::error_of;
using cpu::kTokens;
using cpu::relative_error;
using cpu::rows_of;
using cpu::TestModel;

// Opened without the self-check, which has its own tests.
inline Gpu gpu_of(KernelTier tier, std::string tuning = {}) {
  std::shared_ptr<Device> device = open_device(tier).get();
  if (!device) throw std::runtime_error("these tests need a WebGPU adapter; lavapipe will do");
  return {device, tier, std::move(tuning)};
}

// To pretend that the device is a lesser one.
inline Capabilities& editable_capabilities(const Gpu& gpu) {
  return const_cast<Capabilities&>(gpu.device->capabilities());
}

inline std::unique_ptr<Backend> load(const TestModel& model, const Gpu& gpu) {
  return load_backend(gpu, model.graph, model.tensors, {}).get();
}

inline std::vector<Token> receive(Backend& backend) {
  backend.request_tokens();
  return backend.receive_tokens().get();
}

}  // namespace weft::gpu
