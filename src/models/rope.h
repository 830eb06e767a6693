#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "models/checkpoint.h"
#include "models/header.h"

namespace weft {

// A divisor for each pair's frequency, which is how GGUF stores Llama 3's scaling.
inline constexpr std::string_view kRopeDivisors = "rope_freqs.weight";

// Translates `rope_theta` and `rope_scaling`, or the `rope_parameters` of transformers 5.
void import_rope(Checkpoint& checkpoint, uint32_t head_size);

// In radians a position, for each pair of a head.
Task<std::vector<float>> read_rope_frequencies(Header& header, uint32_t head_size);

}  // namespace weft
