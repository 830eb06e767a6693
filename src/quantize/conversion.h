#pragma once

#include <functional>
#include <span>
#include <string>

#include "files/stored_tensor.h"

namespace weft {

using ChunkConsumer = std::function<void(std::span<const std::byte>)>;

// Passes on a tensor's bytes in `type`, rounded to nearest, a few megabytes at a time. Refuses by `name` a value that
// is not finite, before or after.
void convert(const StoredTensor& tensor, TensorType type, std::string_view name, const ChunkConsumer& consume);

// Refuses what `convert` would, in a fraction of the time.
void check_convertible(const StoredTensor& tensor, TensorType type, std::string_view name);

// Its SHA-256.
std::string hash_of(const ByteSource& bytes);

}  // namespace weft
