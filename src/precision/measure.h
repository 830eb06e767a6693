#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/processor.h"
#include "precision/product.h"
#include "precision/reference.h"

namespace weft::precision {

struct Settings {
  Processor processor;
  uint32_t threads = 0;  // of the CPU; 0 for one a core
  std::vector<Mode> modes = {kModes.begin(), kModes.end()};
  uint32_t repetitions = 10;
};

// What one mode costs.
struct Result {
  std::string_view mode;
  uint64_t stored_operand_bytes = 0;
  double quantize_x_ms = 0;
  double quantize_w_ms = 0;
  std::string overflow;  // if not empty, what was too large for the mode, and nothing below was measured
  Errors errors{};
  std::vector<double> samples_ms;
  std::vector<double> kernel_samples_ms;  // by the GPU's own clock
  Footprint footprint;
  std::string arithmetic;
  bool integer_accumulation_checked = false;
};

// Every mode on one pair of operands.
struct Case {
  std::string input_sha256;
  std::vector<Result> results;
};

// Throws `invalid_input` for operands that fail their check, and `device` if a kernel's results are wrong.
Case measure(const Operands& operands, const Settings& settings);

double median(std::vector<double> values);

}  // namespace weft::precision
