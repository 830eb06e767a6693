#pragma once

#include <cstdint>

#include "attention/host_memory.h"
#include "attention/problem.h"

namespace weft::attention {

// Computes Y and the scores in f32, or in f64 if a tensor is. The problem's K and V must include any past. `threads`
// is 0 for one a core.
void attend_on_cpu(const Problem& problem, HostMemory& memory, uint32_t threads);

}  // namespace weft::attention
