#pragma once

#include <map>
#include <optional>
#include <string>

#include "files/metadata.h"
#include "files/stored_tensor.h"

namespace weft {

// What a file says of how it was made, in its `weft.*` keys.
struct Record {
  std::string source;
  std::string revision;
  std::string source_sha256;
  std::string recipe;              // the flags that repeat it
  std::string calibration_sha256;  // of the tokens; empty for nearest rounding
  std::map<std::string, std::string> tensor_sha256;

  void write_to(Metadata& metadata) const;
  // Empty for a file that has none.
  static std::optional<Record> read_from(const Metadata& metadata);

  // Throws `corrupt_file`, naming the first tensor that is not as recorded.
  void verify(const StoredTensors& tensors) const;
};

}  // namespace weft
