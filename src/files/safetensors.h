#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "files/folder.h"
#include "files/stored_tensor.h"

namespace weft {

inline constexpr const char* kCheckpointFile = "model.safetensors";
inline constexpr const char* kCheckpointIndex = "model.safetensors.index.json";

// A tensor of any dtype. Its size has not been checked against its shape.
struct RawTensor {
  std::string dtype;  // as the format spells it, such as "I64"
  std::vector<uint64_t> shape;
  std::shared_ptr<const ByteSource> bytes;
};

using RawTensors = std::map<std::string, RawTensor, std::less<>>;

struct Safetensors {
  StoredTensors tensors;  // those in F32, F16 and BF16
  RawTensors unreadable;  // the others, such as a stored mask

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
