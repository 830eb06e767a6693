#include "files/resolve_model.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "files/hub_cache.h"
#include "files/hub_client.h"
#include "files/local_folder.h"
#include "files/safetensors.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Finds a hub model's files in the cache, downloading those it lacks.
class HubResolver {
 public:
  HubResolver(const HubModel& model, const ResolveOptions& options)
      : model_(model),
        options_(options),
        settings_(hub_settings_from_environment()),
        cache_(settings_.cache, model.repository) {}

  fs::path resolve() {
    const std::optional<fs::path> cached = find_cached();
    if (settings_.offline) {
      if (cached) return *cached;
      fail(ErrorKind::io, "{} is not a local path, the cache at {} lacks the files it needs, and HF_HUB_OFFLINE is set",
           model_.repository, settings_.cache.string());
    }
    HubClient client(settings_, model_);
    HubListing listing;
    try {
      listing = client.listing(/*retry=*/!cached);
    } catch (const Error&) {
      if (cached) return *cached;
      throw;
    }
    fs::path path = gather(listing, [&](const HubFile& file) { fetch(client, listing.commit, file); });
    // Last, so that an update cut short leaves the older snapshot in use.
    cache_.remember(model_.revision, listing.commit);
    return path;
  }

 private:
  // Calls `obtain` for each file that the model needs, and returns the model's path.
  fs::path gather(const HubListing& listing, const std::function<void(const HubFile&)>& obtain) const {
    const fs::path snapshot = cache_.snapshot(listing.commit);
    const HubChoice choice = choose_files(model_, listing.files, options_.weights);
    for (const HubFile& file : choice.files) {
      obtain(file);
      if (file.name != kCheckpointIndex) continue;
      for (const std::string& name : shard_names(read_json(LocalFolder(snapshot), file.name).get().value_or(Json()))) {
        const auto shard = std::ranges::find(listing.files, name, &HubFile::name);
        if (shard == listing.files.end()) fail(ErrorKind::io, "{} lacks the shard {}", model_.repository, name);
        obtain(*shard);
      }
    }
    return choice.gguf.empty() ? snapshot : snapshot / choice.gguf;
  }

  std::optional<fs::path> find_cached() const {
    const auto listing = cache_.listing(model_.revision);
    if (!listing) return std::nullopt;
    try {
      return gather(*listing, [](const HubFile&) {});
    } catch (const Error&) {
      return std::nullopt;  // only part of the model is there
    }
  }

  void fetch(HubClient& client, const std::string& commit, HubFile file) const {
    const auto is_whole = [&](const fs::path& path) {
      return exists(path) && (!file.size_bytes || file_size(path) == *file.size_bytes);
    };
    if (is_whole(cache_.snapshot(commit) / file.name)) return;
    file = client.describe(commit, file);
    const auto progress = [&](uint64_t done_bytes) {
      if (options_.progress) options_.progress(file.name, done_bytes, file.size_bytes.value_or(0));
    };
    const auto lock = cache_.lock(file.digest, [&] { progress(0); });
    const fs::path blob = cache_.blob(file.digest);
    if (!is_whole(blob)) client.download(commit, file, blob, progress);
    cache_.link(commit, file);
    progress(file.size_bytes.value_or(0));
  }

  const HubModel& model_;
  const ResolveOptions& options_;
  HubSettings settings_;
  HubCache cache_;
};

}  // namespace

fs::path resolve_model(std::string_view model, const ResolveOptions& options) {
  if (model.empty()) fail(ErrorKind::invalid_input, "the model's name is empty");
  fs::path path(model);
  const std::string extension = lower_case(path.extension().string());
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (is_regular_file(status) && (extension == ".safetensors" || extension == ".json")) {
    fail(ErrorKind::invalid_input, "{} is one file of a checkpoint; name its folder instead", model);
  }
  if (exists(status)) return path;
  if (!status_known(status)) fail(ErrorKind::io, "cannot open {}: {}", model, error.message());

  // "models/smol.gguf" has the form of a hub name, but is a mistyped path.
  const auto hub_model = parse_hub_model(model);
  const bool names_a_file = extension == ".gguf" || extension == ".safetensors";
  if (!hub_model || (names_a_file && hub_model->repository == model)) {
    fail(ErrorKind::invalid_input, "no such file or folder: {}{}", model,
         names_a_file ? "" : " (a model on the hub is written owner/repo or owner/repo:Q4_0)");
  }
  try {
    return HubResolver(*hub_model, options).resolve();
  } catch (const fs::filesystem_error& failure) {
    fail(ErrorKind::io, "cannot use the model cache at {}: {}", failure.path1().string(), failure.code().message());
  }
}

}  // namespace weft
