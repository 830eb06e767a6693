#pragma once

#include <cstdint>

#include "base/json.h"
#include "engine/engine.h"

namespace weft {

// The most a device can do. Where one is 0, the best kernel seen stands in.
struct Ceilings {
  double gb_per_s = 0;
  double gops_per_s = 0;
};

struct BenchCase {
  uint32_t prompt_tokens = 512;
  uint32_t generated_tokens = 128;
  uint32_t depth = 0;  // tokens already cached before the prompt
  uint32_t streams = 1;
  uint32_t repetitions = 5;
  Sampling sampling;
  bool profile = false;
  Ceilings ceilings;
};

// Times the generation loop on random tokens, after a warm-up, and reports medians. docs/cli.md lists the fields.
Task<Json> bench(Engine engine, BenchCase test);

}  // namespace weft
