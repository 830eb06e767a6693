#pragma once

#include <compare>
#include <map>
#include <memory>
#include <vector>

#include "cpu/operands.h"
#include "files/stored_tensor.h"
#include "graph/backend.h"
#include "graph/graph.h"

namespace weft::cpu {

// A graph's weights in memory. Matrices are packed for the int8 product, used in place if mapped, or else copied.
class Weights {
 public:
  struct Request {
    const Graph& graph;
    const StoredTensors& tensors;
    bool pack;
    const LoadProgress& progress;
  };

  // Throws `out_of_memory` before reading anything if they cannot fit.
  Task<> load(Request request, ThreadPool& pool);

  const Matrix& matrix(const op::Linear& linear, uint32_t outputs) const;
  const Matrix& table(const op::Embed& embed) const;
  const float* vector(WeightId id) const { return vectors_[id].data(); }

  uint64_t bytes() const { return bytes_; }

 private:
  // Rows of a tensor that an op uses as one matrix.
  struct Slice {
    WeightId weight;
    uint64_t first_row;
    uint64_t rows;

    auto operator<=>(const Slice&) const = default;
  };

  struct Placement {
    Slice slice;
    const StoredTensor* tensor;
    bool packed;

    uint64_t stored_bytes() const;
    uint64_t owned_bytes() const;
  };

  std::vector<Placement> place_matrices(const Request& request);
  Task<Matrix> load_matrix(Placement placement, std::byte* memory, ThreadPool& pool);

  std::map<Slice, Matrix> matrices_;
  std::map<WeightId, Slice> tables_;
  std::vector<std::vector<float>> vectors_;
  std::vector<std::shared_ptr<const ByteSource>> mappings_;  // kept open
  Buffer memory_;
  uint64_t bytes_ = 0;
};

}  // namespace weft::cpu
