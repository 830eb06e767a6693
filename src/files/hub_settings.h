#pragma once

#include <filesystem>
#include <string>

#include "files/http.h"

namespace weft {

struct HubSettings {
  std::string endpoint;
  std::filesystem::path cache;
  bool offline = false;
  HttpSettings http;
};

// Reads the variables that huggingface_hub reads, in its order of precedence.
HubSettings hub_settings_from_environment();

}  // namespace weft
