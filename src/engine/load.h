#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/engine.h"
#include "models/model.h"

namespace weft {

enum class DeviceChoice : uint8_t {
  automatic,  // a hardware GPU, or else the CPU
  gpu,        // a software adapter too
  cpu,
};

// These take the names that users give: auto|gpu|cpu, and auto|portable|fast|matrix.
DeviceChoice parse_device(std::string_view text);
std::optional<KernelTier> parse_kernels(std::string_view text);
std::string_view name(KernelTier tier);

struct LoadOptions {
  DeviceChoice device = DeviceChoice::automatic;
  std::optional<KernelTier> kernels;  // by default the best that work
  uint32_t context = 0;               // 0 for all that the model has; the cache only grows as it is used
  uint32_t threads = 0;               // of the CPU back end; 0 for one a core
  std::string tuning;                 // of the GPU back end
  bool tokenizer = true;              // false skips it, when only ids go in and out
  LoadProgress progress;
};

// Takes the model while it is still being opened, so that the device starts meanwhile.
Task<Engine> load_engine(Task<Model> opening, LoadOptions options);

}  // namespace weft
