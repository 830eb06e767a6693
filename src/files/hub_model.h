#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What a hub name means and which files it needs. No input or output happens here, so that the native client and the
// browser share it.
namespace weft {

// owner/repo[:quantization][@revision]
struct HubModel {
  std::string repository;         // "owner/repo"
  std::string quantization;       // a GGUF's tag such as "Q4_0", or empty
  std::string revision = "main";  // a branch, tag or commit
};

// Empty if the text is not a hub name.
std::optional<HubModel> parse_hub_model(std::string_view text);

struct HubFile {
  std::string name;
  std::optional<uint64_t> size_bytes;
  std::string digest;  // hex: SHA-256 (64 digits) of a large file, else git's blob SHA-1 (40); empty if not listed
};

struct HubListing {
  std::string commit;
  std::vector<HubFile> files;
};

// `endpoint` is such as "https://huggingface.co".
std::string listing_url(std::string_view endpoint, const HubModel& model);
std::string file_url(std::string_view endpoint, const HubModel& model, std::string_view commit, std::string_view name);

// Whether the text has the form of HubFile::digest, which makes it safe as a file name.
bool is_digest(std::string_view text);

// Reads the reply from `listing_url`.
HubListing parse_hub_listing(std::string_view json);

struct HubChoice {
  std::vector<HubFile> files;  // small ones first; a checkpoint's index stands for the shards that it names
  std::string gguf;            // the file to open, or empty for a safetensors folder
};

// A tag picks that GGUF with all its parts. With no tag a safetensors checkpoint is preferred, then the GGUF that Weft
// runs best. Throws if there is nothing suitable, saying what there is. Without `weights`, a checkpoint's tokenizer and
// configuration are enough.
HubChoice choose_files(const HubModel& model, std::span<const HubFile> files, bool weights = true);

}  // namespace weft
