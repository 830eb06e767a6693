#include "attention/runner.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "attention/on_cpu.h"
#include "base/arithmetic.h"
#include "base/formatted.h"
#include "base/half.h"
#include "cpu/memory.h"
#include "webgpu/buffer.h"

namespace weft::attention {
namespace {

void allocate(HostMemory& memory, const View& view) {
  cpu::require_memory(view.size_bytes(), kSlotNames[view.slot]);
  memory.owned(view.slot).resize(view.size_bytes());
}

void borrow_inputs(const Call& call, const InputBytes& inputs, const Problem& problem, HostMemory& memory) {
  for (const auto& [name, info] : call.inputs) {
    const Slot slot = input_named(name);
    uint64_t needed = bytes_of(problem[slot].type);
    for (const uint64_t length : info.shape) needed *= length;
    const std::span<const std::byte> bytes = inputs.contains(name) ? inputs.at(name) : std::span<const std::byte>();
    if (bytes.size() != needed) {
      fail(ErrorKind::invalid_input, "{} has {} bytes, but its shape and dtype need {}", name, bytes.size(), needed);
    }
    memory.borrow(slot, bytes.data());
  }
  for (uint64_t batch = 0; problem.has(kLengths) && batch < problem.batches(); ++batch) {
    int64_t length = 0;
    std::memcpy(&length, memory.data(kLengths) + batch * sizeof(length), sizeof(length));
    if (length < 0 || std::cmp_greater(length, problem.keys())) {
      fail(ErrorKind::invalid_input, "nonpad_kv_seqlen[{}] is {}, but must be from 0 to K's sequence length, {}", batch,
           length, problem.keys());
    }
  }
}

// Writes the presents, and leaves a problem whose K and V include the past. The bytes are on the host anyway.
Problem join_past(const Problem& problem, HostMemory& memory) {
  Problem joined = problem;
  const uint64_t past = problem.past_keys();
  for (const auto [slot, past_slot, present] :
       {std::array{kK, kPastKey, kPresentKey}, {kV, kPastValue, kPresentValue}}) {
    joined.views[past_slot] = joined.views[present] = std::nullopt;
    if (past == 0 && !problem.has(present)) continue;
    Extents shape = problem[slot].shape;
    shape[kPosition] = problem.keys();
    const View& whole = joined.views[slot].emplace(View::dense(present, problem[slot].type, shape));
    allocate(memory, whole);
    if (past > 0) memory.copy(problem[past_slot], whole.slice(kPosition, 0, past));
    memory.copy(problem[slot], whole.slice(kPosition, past, problem.keys() - past));
  }
  return joined;
}

// The same part with each tensor alone in its buffer.
Problem made_dense(Problem part) {
  for (size_t slot = 0; slot < kTensors; ++slot) {
    if (auto& view = part.views[slot]) view = View::dense(Slot(slot), view->type, view->shape);
  }
  return part;
}

double relative_error(std::span<const std::byte> actual, std::span<const std::byte> expected) {
  double error = 0, size = 0;
  for (size_t i = 0; i < expected.size(); i += 2) {
    const auto at = [i](std::span<const std::byte> bytes) {
      return f16_to_f32(static_cast<uint16_t>(uint32_t(bytes[i]) | uint32_t(bytes[i + 1]) << 8U));
    };
    error += std::pow(at(actual) - at(expected), 2);
    size += std::pow(at(expected), 2);
  }
  return std::sqrt(error / size);
}

}  // namespace

Task<std::unique_ptr<Runner>> Runner::open(Options options) {
  std::unique_ptr<Runner> runner(new Runner(options));
  if (options.device == DeviceChoice::cpu) co_return runner;
  for (KernelTier tier = options.kernels.value_or(KernelTier::matrix);; tier = KernelTier(static_cast<int>(tier) - 1)) {
    if (!co_await runner->open_gpu(tier)) break;
    if (options.kernels || tier == KernelTier::portable) co_return runner;
    try {
      co_await runner->self_check();
      co_return runner;
    } catch (const Error& error) {
      runner->notices_.push_back(formatted("the {} kernels failed their self-check: {}", name(tier), error.what()));
    }
  }
  if (options.device == DeviceChoice::gpu) {
    fail(ErrorKind::device, "no WebGPU adapter was found; choose the device auto or cpu");
  }
  co_return runner;
}

Task<bool> Runner::open_gpu(KernelTier tier) {
  kernels_.reset();
  device_ = co_await gpu::open_device(tier);
  if (device_ && gpu()->software && options_.device != DeviceChoice::gpu) device_.reset();
  if (!device_) co_return false;
  if (options_.kernels == KernelTier::matrix && gpu()->matrices.empty()) {
    fail(ErrorKind::unsupported, "{} offers no subgroup matrices here", gpu()->adapter);
  }
  kernels_.emplace(*device_);
  co_return true;
}

// Compares the kernels that use optional features with the CPU.
Task<> Runner::self_check() {
  const TensorInfo info{"f16", {1, 2, 80, 64}};
  std::minstd_rand random(1);  // NOLINT(cert-msc*): the check must be repeatable
  std::vector<uint16_t> halves(size_t{3} * 2 * 80 * 64);
  for (uint16_t& half : halves) half = f32_to_f16(std::uniform_real_distribution<float>(-2, 2)(random));
  const auto third = [&](size_t i) {
    return std::as_bytes(std::span(halves).subspan(i * halves.size() / 3, halves.size() / 3));
  };
  const Call call{.inputs = {{"Q", info}, {"K", info}, {"V", info}}, .attributes = {{"is_causal", 1}}};
  const InputBytes inputs = {{"Q", third(0)}, {"K", third(1)}, {"V", third(2)}};

  Runner reference({.device = DeviceChoice::cpu, .threads = 1});
  const Result expected = co_await reference.run(call, inputs, {});
  for (const Variant& variant : all_variants()) {
    if (variant.split || variant.kernel < gpu::AttentionKernel::shuffled_tiles) continue;
    if (!can_run(check_call(call), gpu::Tuning(*gpu(), ""), variant)) continue;
    const Method method{std::string(variant.name)};
    const Result actual = co_await run(call, inputs, method);
    const double error = relative_error(actual.outputs.at("Y").bytes, expected.outputs.at("Y").bytes);
    if (!(error < 0.01)) fail(ErrorKind::device, "the results of {} are {:.0f}% off", variant.name, 100 * error);
  }
}

Task<Result> Runner::run(Call call, InputBytes inputs, Method method) {
  const Problem problem = check_call(call);
  const bool forced = variant_named(method.variant) || !method.tuning.empty();
  if (forced && !device_) fail(ErrorKind::invalid_input, "a variant or a tuning applies only to the device gpu");
  const bool on_gpu = device_ && (forced || options_.device == DeviceChoice::gpu || !problem.first_f64());
  if (on_gpu) require_gpu_types(problem);

  HostMemory memory;
  borrow_inputs(call, inputs, problem, memory);
  for (const Slot slot : {kY, kScoreOutput}) {
    if (problem.has(slot)) allocate(memory, problem[slot]);
  }
  const Problem joined = join_past(problem, memory);
  Result result{.variant = "cpu"};
  if (problem.wants(kY) || problem.wants(kScoreOutput)) {
    if (on_gpu) result.variant = co_await run_on_gpu(joined, memory, method);
    if (!on_gpu) attend_on_cpu(joined, memory, options_.threads);
  }
  for (const Slot slot : {kY, kPresentKey, kPresentValue, kScoreOutput}) {
    if (!problem.has(slot)) continue;
    result.outputs[std::string(kSlotNames[slot])] = {
        {std::string(name(problem[slot].type)), problem.output_shape(slot)}, std::move(memory.owned(slot))};
  }
  co_return result;
}

// Tensors may exceed the device's largest buffer, so they go to it a part at a time.
Task<std::string> Runner::run_on_gpu(const Problem& problem, HostMemory& memory, const Method& method) {
  const gpu::Tuning tuning(*gpu(), method.tuning);
  std::string variant;
  for (const Problem& part : split_problem(problem, [&](const Problem& part) { return fits_bindings(part, *gpu()); })) {
    const Plan plan = plan_problem(made_dense(part), tuning, variant_named(method.variant));
    if (variant.empty()) variant = plan.variant->name;
    co_await run_plan(plan, part, memory);
  }
  co_return variant;
}

Task<> Runner::run_plan(const Plan& plan, const Problem& part, HostMemory& memory) {
  // One slot of the host's serves to gather every input and to scatter every output.
  const auto in_transit = [&](Slot slot) {
    memory.owned(kUnused).resize(round_up(part[slot].size_bytes(), 4));
    return View::dense(kUnused, part[slot].type, part[slot].shape);
  };
  std::array<gpu::Buffer, kSlotNames.size()> buffers;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const uint64_t bytes = i >= kTensors ? plan.scratch_bytes[i] : part.views[i] ? part.views[i]->size_bytes() : 0;
    if (bytes == 0) continue;
    buffers[i] = gpu::Buffer(*device_, round_up(bytes, 4));
    if (i >= kInputs) continue;
    memory.copy(part[Slot(i)], in_transit(Slot(i)));
    buffers[i].write(0, std::span(memory.owned(kUnused)));
  }
  buffers[kUniforms].write(0, std::span(plan.uniforms));

  for (const std::vector<gpu::Launch>& launches : plan.submissions) {
    std::vector<gpu::Dispatch> dispatches;
    for (const gpu::Launch& launch : launches) {
      for (gpu::Binding& binding : dispatches.emplace_back(kernels_->dispatch(launch)).bindings) {
        binding.buffer = buffers[static_cast<size_t>(binding.buffer)].id();
      }
    }
    const gpu::ProgramId program = co_await device_->record(dispatches);
    device_->run(program);
    device_->destroy(program);
    if (plan.submissions.size() > 1) co_await device_->finish();
  }

  for (const Slot slot : {kY, kScoreOutput}) {
    if (!part.wants(slot)) continue;
    const View dense = in_transit(slot);
    co_await device_->finish_read(device_->start_read(buffers[slot].whole()), memory.owned(kUnused));
    memory.copy(dense, part[slot]);
  }
}

}  // namespace weft::attention
