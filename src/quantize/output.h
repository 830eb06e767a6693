#pragma once

#include <filesystem>
#include <vector>

#include "files/gguf_writer.h"
#include "quantize/fit.h"
#include "quantize/record.h"
#include "quantize/source.h"

namespace weft {

struct OutputRequest {
  std::filesystem::path path;
  uint64_t split_bytes = 0;  // the most in one file; 0 for no limit
  Record record;             // without the tensors' hashes
};

// The GGUF file, or the shards, that a model will be written to.
class Output {
 public:
  struct Shard {
    std::filesystem::path path;
    std::vector<TensorLayout> tensors;
  };

  // Refuses now what could not be written later. Vectors are kept in f32.
  Output(const Source& source, const fitting::Types& types, OutputRequest request);

  const std::vector<Shard>& shards() const { return shards_; }

  // Rounds to nearest any tensor that is not yet in its type. The files appear only when all are complete.
  void write(const StoredTensors& tensors, const fitting::Progress& progress);

 private:
  Metadata metadata_of(size_t shard) const;
  void split(std::span<const TensorLayout> layouts);

  OutputRequest request_;
  Metadata metadata_;
  std::vector<Shard> shards_;
};

}  // namespace weft
