#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "files/folder.h"
#include "files/stored_tensor.h"

namespace weft {

inline constexpr const char* kCheckpointFile = "model.safetensors";
inline constexpr const char* kCheckpointIndex = "model.safetensors.index.json";

struct Safetensors {
  StoredTensors tensors;                                       // those in F32, F16 and BF16
  std::map<std::string, std::string, std::less<>> unreadable;  // the others, such as a stored mask, with their dtypes

  // Null if there is no such tensor. Throws `unsupported`, naming its dtype, if it is unreadable.
  const StoredTensor* find(std::string_view name) const;
};

// Reads the header, and checks that every tensor lies in the file. `name` is for messages.
Task<Safetensors> read_safetensors(std::shared_ptr<const ByteSource> file, std::string name);

// A checkpoint: model.safetensors, or the shards that model.safetensors.index.json lists.
Task<Safetensors> read_safetensors(const Folder& folder);

// The files that a checkpoint's index names. Throws if one would leave the folder.
std::set<std::string> shard_names(const Json& index);

}  // namespace weft
