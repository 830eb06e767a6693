// gpu::Device over web/src/gpu_device.ts.

#include "js_device.h"

namespace weft::gpu {
namespace {

using wasm::awaited;
using wasm::number;
using wasm::val;
using wasm::view;

template <class Id>
uint32_t id(Id value) {
  return static_cast<uint32_t>(value);
}

// One array crosses to JavaScript far faster than a tree of objects.
std::vector<double> flatten(std::span<const Dispatch> dispatches) {
  std::vector<double> numbers;
  for (const auto& [kernel, bindings, groups] : dispatches) {
    numbers.insert(numbers.end(), {number(id(kernel)), number(groups[0]), number(groups[1]), number(groups[2]),
                                   number(bindings.size())});
    for (const Binding& binding : bindings) {
      numbers.insert(numbers.end(),
                     {number(id(binding.buffer)), number(binding.offset_bytes), number(binding.size_bytes)});
    }
  }
  return numbers;
}

class JsDevice final : public Device {
 public:
  explicit JsDevice(val js) : js_(std::move(js)), capabilities_(read_capabilities(js_["capabilities"])) {}
  ~JsDevice() override { js_.call<void>("close"); }

  const Capabilities& capabilities() const override { return capabilities_; }

  BufferId create_buffer(uint64_t size_bytes) override {
    return BufferId{js_.call<uint32_t>("createBuffer", number(size_bytes))};
  }
  void destroy(BufferId buffer) override { js_.call<void>("destroyBuffer", id(buffer)); }
  void write(BufferId buffer, uint64_t offset_bytes, std::span<const std::byte> bytes) override {
    js_.call<void>("write", id(buffer), number(offset_bytes), view(bytes));
  }
  void copy(const Binding& from, BufferId to, uint64_t offset_bytes) override {
    js_.call<void>("copy", id(from.buffer), number(from.offset_bytes), id(to), number(offset_bytes),
                   number(from.size_bytes));
  }

  KernelId compile(const std::string& wgsl, std::span<const Binding::Access> layout) override {
    return KernelId{js_.call<uint32_t>("compile", wgsl, view(std::as_bytes(layout)))};
  }

  Task<ProgramId> record(std::span<const Dispatch> dispatches) override {
    const std::vector<double> numbers = flatten(dispatches);
    const val program = co_await awaited(js_.call<val>("record", view(std::span(numbers))));
    co_return ProgramId{program.as<uint32_t>()};
  }
  void destroy(ProgramId program) override { js_.call<void>("destroyProgram", id(program)); }
  void run(ProgramId program) override { js_.call<void>("run", id(program)); }
  Task<std::vector<double>> time(ProgramId program) override {
    const val seconds = co_await awaited(js_.call<val>("time", id(program)));
    co_return emscripten::convertJSArrayToNumberVector<double>(seconds);
  }

  ReadId start_read(const Binding& from) override {
    return ReadId{js_.call<uint32_t>("startRead", id(from.buffer), number(from.offset_bytes), number(from.size_bytes))};
  }
  Task<> finish_read(ReadId read, std::span<std::byte> out) override {
    const val bytes = co_await awaited(js_.call<val>("finishRead", id(read)));
    wasm::copy_bytes(bytes.call<val>("subarray", 0, out.size()), out);
  }

  Task<> finish() override { co_await awaited(js_.call<val>("finish")); }

 private:
  val js_;
  Capabilities capabilities_;
};

}  // namespace

Capabilities read_capabilities(const val& js) {
  std::vector<MatrixShape> matrices;
  for (const val& shape : emscripten::vecFromJSArray<val>(js["matrices"])) {
    matrices.push_back({shape["M"].as<uint32_t>(), shape["N"].as<uint32_t>(), shape["K"].as<uint32_t>()});
  }
  return {.adapter = js["adapter"].as<std::string>(),
          .software = js["software"].as<bool>(),
          .f16 = js["f16"].as<bool>(),
          .packed_dot = js["packedDot"].as<bool>(),
          .subgroups = js["subgroups"].as<bool>(),
          .min_subgroup_size = js["minSubgroupSize"].as<uint32_t>(),
          .max_subgroup_size = js["maxSubgroupSize"].as<uint32_t>(),
          .matrices = std::move(matrices),
          .compiles_in_background = true,
          .timestamps = js["timestamps"].as<bool>(),
          .binding_bytes = static_cast<uint64_t>(js["bindingBytes"].as<double>()),
          .workgroup_bytes = js["workgroupBytes"].as<uint32_t>(),
          .workgroup_threads = js["workgroupThreads"].as<uint32_t>()};
}

Task<std::unique_ptr<Device>> open_device(KernelTier tier) {
  val device = co_await awaited(wasm::host().call<val>("openDevice", std::string(name(tier))));
  if (device.isNull()) co_return nullptr;
  co_return std::make_unique<JsDevice>(std::move(device));
}

}  // namespace weft::gpu
