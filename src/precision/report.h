#pragma once

#include <span>
#include <string>

#include "precision/measure.h"

namespace weft::precision {

struct Machine {
  bool gpu;
  std::string name;             // of the processor or the adapter
  std::string instruction_set;  // of the CPU
  size_t threads;
  KernelTier tier;
};

Machine describe_machine(const Settings& settings);

struct Report {
  Machine machine;
  Shape shape;
  float outlier_factor;
  Case balanced;
  Case outlier;

  std::string json() const;  // one line
  std::string table() const;
};

// An SVG of error and speed over the reports' shapes, or over their outlier factors if those differ.
std::string plot_sweep(std::span<const Report> reports);

}  // namespace weft::precision
