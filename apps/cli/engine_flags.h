#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "command.h"
#include "engine/load.h"

namespace weft::cli {

// --device and --kernels.
void declare_device(CLI::App& command, LoadOptions& options);
void declare_threads(CLI::App& command, LoadOptions& options);
// Those, --context and --kv-cache.
void declare_engine(CLI::App& command, LoadOptions& options);
void declare_tuning(CLI::App& command, LoadOptions& options);

// Downloads the model if need be.
ModelSource find_model(const std::string& model);
// Loads with a progress bar, and passes on the engine's notices.
Engine load(const ModelSource& source, LoadOptions options);

// Flags that override a model's sampling defaults.
class SamplingFlags {
 public:
  void declare(CLI::App& command);
  void apply(Sampling& sampling) const;

 private:
  template <class T>
  void declare(CLI::App& command, const char* flag, T Sampling::* field, const char* help);

  std::vector<std::function<void(Sampling&)>> overrides_;
};

}  // namespace weft::cli
