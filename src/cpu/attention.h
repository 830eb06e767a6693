#pragma once

#include <span>

#include "cpu/kv_cache.h"
#include "cpu/operands.h"

namespace weft::cpu {

struct AttentionStep {
  const op::Attention& op;
  std::span<const Row> rows;
  Activations queries;
  Activations keys;
  Activations values;
  Activations output;
};

// Stores the rows' keys and values in the cache, which has room for them, and attends.
void attend(const AttentionStep& step, KvCache& cache, Workspace& workspace);

}  // namespace weft::cpu
