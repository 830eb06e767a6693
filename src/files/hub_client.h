#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "files/http.h"
#include "files/hub_model.h"
#include "files/hub_settings.h"

namespace weft {

// The requests to the hub for one model. Failures that may pass are retried. Native only.
class HubClient {
 public:
  HubClient(const HubSettings& settings, HubModel model);

  HubListing listing(bool retry);

  // Fills in the size and digest, which the listings of some mirrors leave out.
  HubFile describe(const std::string& commit, HubFile file);

  // Continues `destination`.incomplete, and renames it to `destination` once it matches the file's digest.
  void download(const std::string& commit, const HubFile& file, const std::filesystem::path& destination,
                const std::function<void(uint64_t done_bytes)>& progress);

 private:
  [[noreturn]] void fail_request(const std::string& what, const HttpResult& result) const;

  std::string endpoint_;
  HubModel model_;
  HttpClient http_;
};

}  // namespace weft
