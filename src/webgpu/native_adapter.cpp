#include <algorithm>
#include <format>

#include "webgpu/native_device.h"

namespace weft::gpu {
namespace {

using Adapter = Owned<WGPUAdapter, wgpuAdapterRelease>;

// wgpu's messages are indented trees of causes.
std::string one_line(std::string_view message) {
  std::string line;
  for (const char letter : message) {
    const bool blank = letter == ' ' || letter == '\n';
    if (!blank || (!line.empty() && line.back() != ' ')) line += blank ? ' ' : letter;
  }
  return line;
}

void keep_first(void* failure, ErrorKind kind, const std::string& message) {
  auto& first = *static_cast<std::optional<Error>*>(failure);
  if (!first) first.emplace(kind, message);
}

void on_error(const WGPUDevice*, WGPUErrorType type, WGPUStringView message, void* failure, void*) {
  if (type == WGPUErrorType_OutOfMemory)
    return keep_first(failure, ErrorKind::out_of_memory, "the GPU is out of memory");
  keep_first(failure, ErrorKind::device, "the GPU reported an error: " + one_line(text_of(message)));
}

void on_lost(const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message, void* failure, void*) {
  keep_first(failure, ErrorKind::device, "the GPU was lost: " + one_line(text_of(message)));
}

// wgpu-native calls back before its request functions return.
template <class Handle>
void receive(auto, Handle handle, WGPUStringView, void* destination, void*) {
  *static_cast<Handle*>(destination) = handle;
}

Adapter request_adapter(WGPUInstance instance) {
  const WGPURequestAdapterOptions options{.powerPreference = WGPUPowerPreference_HighPerformance};
  WGPUAdapter adapter = nullptr;
  wgpuInstanceRequestAdapter(
      instance, &options,
      {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = receive, .userdata1 = static_cast<void*>(&adapter)});
  return Adapter(adapter);
}

Capabilities describe(WGPUAdapter adapter) {
  WGPUAdapterInfo info{};
  wgpuAdapterGetInfo(adapter, &info);
  const std::string_view api = info.backendType == WGPUBackendType_Metal   ? "Metal"
                               : info.backendType == WGPUBackendType_D3D12 ? "Direct3D 12"
                                                                           : "Vulkan";
  Capabilities capabilities{.adapter = std::format("{} ({})", text_of(info.device), api),
                            .software = info.adapterType == WGPUAdapterType_CPU,
                            .host_memory = info.adapterType != WGPUAdapterType_DiscreteGPU};
  wgpuAdapterInfoFreeMembers(info);
  return capabilities;
}

}  // namespace

Task<std::unique_ptr<Device>> open_device(KernelTier tier) {
  const WGPUInstanceExtras extras{.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                                  .backends = WGPUInstanceBackend_Primary,
                                  .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor instance_descriptor{.nextInChain = &extras.chain};
  NativeHandles handles;
  handles.instance.reset(wgpuCreateInstance(&instance_descriptor));
  const Adapter adapter = request_adapter(handles.instance.get());
  if (!adapter) co_return nullptr;

  Capabilities& capabilities = handles.capabilities = describe(adapter.get());
  const WGPUFeatureName timestamps = WGPUFeatureName_TimestampQuery;
  capabilities.timestamps = wgpuAdapterHasFeature(adapter.get(), timestamps);
  WGPULimits limits{};
  wgpuAdapterGetLimits(adapter.get(), &limits);
  if (tier != KernelTier::portable) {
    capabilities.packed_dot = true;
    capabilities.binding_bytes = std::min(limits.maxBufferSize, limits.maxStorageBufferBindingSize);
    capabilities.workgroup_bytes = limits.maxComputeWorkgroupStorageSize;
    capabilities.workgroup_threads =
        std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX);
  }

  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = capabilities.timestamps ? 1U : 0U,
      .requiredFeatures = &timestamps,
      .requiredLimits = tier == KernelTier::portable ? nullptr : &limits,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous,
                                 .callback = on_lost,
                                 .userdata1 = handles.failure.get()},
      .uncapturedErrorCallbackInfo = {.callback = on_error, .userdata1 = handles.failure.get()}};
  WGPUDevice device = nullptr;
  wgpuAdapterRequestDevice(
      adapter.get(), &descriptor,
      {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = receive, .userdata1 = static_cast<void*>(&device)});
  if (!device) fail(ErrorKind::device, "{} could not be opened", capabilities.adapter);
  handles.device.reset(device);
  co_return native_device(std::move(handles));
}

}  // namespace weft::gpu
