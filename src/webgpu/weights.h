#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "files/stored_tensor.h"
#include "webgpu/buffer.h"
#include "webgpu/launch.h"
#include "webgpu/stages.h"

namespace weft::gpu {

// Consecutive quads of a fused matrix that have one format and fit one binding.
struct Slab {
  TensorType type;
  uint32_t first_quad;
  uint32_t quads;
  uint32_t octets;
  uint64_t scales_offset_bytes;  // the codes come first
  uint64_t size_bytes;
  Buffer buffer;

  // Adds the slab's decoder, constants and bindings.
  void supply(Launch& launch) const;
};

struct Matrix {
  std::vector<Slab> slabs;
  Buffer bias;  // empty if no part has one
};

// A model's constants on the device. Anything used twice, such as a tied embedding, is there once.
class Weights {
 public:
  // Allocates room for what the stages use. `tensors` is indexed by WeightId.
  Weights(Device& device, std::span<const Stage> stages, std::vector<StoredTensor> tensors);

  // Streams the values in, a few megabytes at a time.
  Task<> upload(const LoadProgress& progress);

  const Matrix& matrix(const FusedMatrix& fused) const { return matrices_.at(fused); }
  Binding vector(WeightId id) const { return vectors_.at(id).whole(); }
  Binding rope_turns(const op::Rope& rope) const { return rope_turns_.at({rope.head_size, rope.frequencies}).whole(); }
  uint64_t size_bytes() const { return size_bytes_; }

 private:
  struct Upload;

  Buffer allocate(uint64_t size_bytes);
  void add(const FusedMatrix& fused);
  void add(const op::Norm& norm);
  void add(const op::Rope& rope);
  void add_vector(std::optional<WeightId> id);
  Task<> upload_vector(WeightId id);
  Task<> upload_bias(const FusedMatrix& fused, const Buffer& bias);
  Task<> read_rows(const FusedMatrix& fused, uint32_t first_target, size_t row_bytes, Upload& upload);
  Task<> end_window(Upload& upload, std::optional<ReadId> end);
  Task<> upload_slab(const FusedMatrix& fused, const Slab& slab, Upload& upload);

  Device& device_;
  std::vector<StoredTensor> tensors_;
  std::map<FusedMatrix, Matrix> matrices_;
  std::map<WeightId, Buffer> vectors_;
  std::map<std::pair<uint32_t, std::vector<float>>, Buffer> rope_turns_;
  uint64_t size_bytes_ = 0;
};

}  // namespace weft::gpu
