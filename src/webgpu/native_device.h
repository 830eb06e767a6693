#pragma once

#include <wgpu.h>

#include <memory>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "webgpu/device.h"

namespace weft::gpu {

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};

// Owns a reference to a webgpu.h object.
template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

inline std::string_view text_of(WGPUStringView text) {
  return text.length == WGPU_STRLEN ? (text.data ? text.data : "") : std::string_view(text.data, text.length);
}

// A device just opened by wgpu-native, and where its callbacks leave the first failure.
struct NativeHandles {
  std::unique_ptr<std::optional<Error>> failure = std::make_unique<std::optional<Error>>();
  Owned<WGPUInstance, wgpuInstanceRelease> instance;
  Owned<WGPUDevice, wgpuDeviceRelease> device;
  Capabilities capabilities;
};

std::unique_ptr<Device> native_device(NativeHandles handles);

}  // namespace weft::gpu
