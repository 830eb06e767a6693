#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cpu/operands.h"
#include "graph/backend.h"
#include "precision/quantized.h"

namespace weft::gpu {
struct Gpu;
}

namespace weft::precision {

// The memory that a product works on, padding included.
struct Footprint {
  uint64_t argument_bytes = 0;
  uint64_t output_bytes = 0;
  uint64_t temporary_bytes = 0;
};

// x times w, with both on a device and w arranged as a model's weights would be.
class Product {
 public:
  virtual ~Product() = default;

  // Runs it back to back, and returns when the device has finished.
  virtual void run(uint32_t times) = 0;
  // Runs it and returns the kernels' seconds, if the device has a clock of its own.
  virtual std::optional<double> run_on_device_clock() { return std::nullopt; }
  // For the mode int8, runs it and returns the sums before scaling: [M, N] for each span of cpu::kInt8Span features.
  virtual std::vector<int32_t> integer_sums() = 0;

  // These describe the last run. The output is [M, N].
  virtual std::vector<float> output() = 0;
  virtual Footprint footprint() const = 0;
  virtual std::string arithmetic() const = 0;  // for people, such as "bf16 dots"
};

// x and w have one mode's codings and equally many columns. They and the workspace must outlive the product.
std::unique_ptr<Product> cpu_product(const Quantized& x, const Quantized& w, KernelTier tier,
                                     cpu::Workspace& workspace);
std::unique_ptr<Product> gpu_product(const Quantized& x, const Quantized& w, const gpu::Gpu& gpu);

}  // namespace weft::precision
