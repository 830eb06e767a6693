#pragma once

#include "javascript.h"
#include "webgpu/device.h"

namespace weft::gpu {

// From `Capabilities` in web/src/gpu_adapter.ts.
Capabilities read_capabilities(const wasm::val& js);

}  // namespace weft::gpu
