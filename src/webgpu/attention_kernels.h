#pragma once

#include <cstdint>
#include <string_view>

#include "webgpu/attention_tuning.h"
#include "webgpu/launch.h"

// Launches of the attention kernels, for models and the ONNX operator alike. The caller adds its source and sink (see
// kernels/attention.wgsl) and the bindings.
namespace weft::gpu {

// With several splits it needs no sink, and writes `partials` for `merge_launch`.
Launch attention_launch(const Tuning& tuning, const AttentionShape& shape, AttentionKernel kernel, uint32_t splits);
Launch merge_launch(const AttentionShape& shape, uint32_t splits);
uint64_t partial_bytes(const AttentionShape& shape, uint32_t splits);

// A kernel built on attention_products.wgsl, with a workgroup for each tile and block of columns.
Launch products_launch(const Tuning& tuning, const AttentionShape& shape, std::string_view kernel);

}  // namespace weft::gpu
