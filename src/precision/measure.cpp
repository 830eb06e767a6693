#include "precision/measure.h"

#include <algorithm>
#include <chrono>
#include <functional>

#include "base/formatted.h"
#include "cpu/row_ops.h"

namespace weft::precision {
namespace {

// For caches to fill and threads to wake. A GPU that has been idle also takes a while to raise its clock.
constexpr double kWarmUpMs = 10;
constexpr double kGpuWarmUpMs = 200;
constexpr uint32_t kMostQueuedRuns = 256;
constexpr size_t kQuantizeRepetitions = 3;

double time_ms(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

std::vector<double> samples_ms(size_t count, const std::function<void()>& action) {
  std::vector<double> samples(count);
  for (double& sample : samples) sample = time_ms(action);
  return samples;
}

class Measurer {
 public:
  Measurer(const Operands& operands, const Settings& settings)
      : settings_(settings),
        workspace_{.pool = cpu::ThreadPool(settings.threads)},
        x_(operands.x),
        w_rows_(operands.w.transposed()),
        reference_(reference_product(x_, w_rows_, workspace_.pool)) {}

  Result measure(const Mode& mode) {
    Result result{mode.name};
    Quantized x, w;
    result.quantize_x_ms = median(samples_ms(kQuantizeRepetitions, [&] { quantize(x_, mode.x, workspace_.pool, x); }));
    result.quantize_w_ms =
        median(samples_ms(kQuantizeRepetitions, [&] { quantize(w_rows_, mode.w, workspace_.pool, w); }));
    result.stored_operand_bytes = x.stored_bytes() + w.stored_bytes();
    for (const Quantized* operand : {&x, &w}) {
      if (operand->finite()) continue;
      result.overflow = formatted("{} has values too large for {}", operand == &x ? "x" : "w", operand->coding.name);
      return result;
    }

    const Processor& processor = settings_.processor;
    const auto product =
        processor.gpu ? gpu_product(x, w, *processor.gpu) : cpu_product(x, w, processor.tier, workspace_);
    if (!mode.w.type) {
      if (!sums_are_exact(x, w, product->integer_sums(), workspace_.pool)) {
        fail(ErrorKind::device, "int8's sums differ from those of 64-bit integers on this device");
      }
      result.integer_accumulation_checked = true;
    }
    time(*product, result);
    const std::vector<float> output = product->output();
    if (!cpu::all_finite(output)) {
      result.overflow = "the sums are too large for f32";
    } else if (!output_is_plausible(x, w, output)) {
      fail(ErrorKind::device, "the {} kernel gives wrong results on this device", mode.name);
    }
    result.errors = errors_of(output, reference_);
    result.footprint = product->footprint();
    result.arithmetic = product->arithmetic();
    return result;
  }

 private:
  void time(Product& product, Result& result) const {
    const std::optional<gpu::Gpu>& gpu = settings_.processor.gpu;
    double left_ms = gpu && !gpu->device->capabilities().software ? kGpuWarmUpMs : kWarmUpMs;
    product.run(1);
    for (uint32_t times = 1; left_ms > 0; times = std::min(2 * times, kMostQueuedRuns)) {
      left_ms -= time_ms([&] { product.run(times); });
    }
    result.samples_ms = samples_ms(settings_.repetitions, [&] { product.run(1); });
    while (result.kernel_samples_ms.size() < settings_.repetitions) {
      const std::optional<double> seconds = product.run_on_device_clock();
      if (!seconds) break;
      result.kernel_samples_ms.push_back(*seconds * 1e3);
    }
  }

  const Settings& settings_;
  cpu::Workspace workspace_;
  const Matrix& x_;
  Matrix w_rows_;
  std::vector<double> reference_;
};

}  // namespace

Case measure(const Operands& operands, const Settings& settings) {
  operands.check();
  if (settings.repetitions == 0) fail(ErrorKind::invalid_input, "at least one repetition is needed");
  Measurer measurer(operands, settings);
  Case measured{operands.sha256()};
  for (const Mode& mode : settings.modes) measured.results.push_back(measurer.measure(mode));
  return measured;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace weft::precision
