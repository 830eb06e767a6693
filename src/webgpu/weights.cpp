#include "webgpu/weights.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "cpu/memory.h"
#include "webgpu/repack.h"

namespace weft::gpu {
namespace {

constexpr uint64_t kBindingAlignment = 256;
constexpr uint64_t kMaxSlabQuads = 65535;    // the most workgroups in a dimension
constexpr uint64_t kChunkBytes = 1 << 20;    // Chromium uploads these twice as fast as 4 MB ones
constexpr uint64_t kWindowBytes = 64 << 20;  // at most two windows of writes wait in memory for the device

}  // namespace

void Slab::supply(Launch& launch) const {
  const WeightLayout layout(type);
  const Shader decoder = layout.decoder();
  launch.use(decoder.fragments[0])
      .set(decoder.constants)
      .set({{"FIRST_QUAD", first_quad}, {"SLAB_QUADS", quads}, {"OCTETS", octets}})
      .bind({{"weight_codes", buffer.part(0, layout.code_bytes(quads, octets))},
             {"weight_scales", buffer.part(scales_offset_bytes, size_bytes - scales_offset_bytes)}});
}

Weights::Weights(Device& device, std::span<const Stage> stages, std::vector<StoredTensor> tensors)
    : device_(device), tensors_(std::move(tensors)) {
  for (const Stage& stage : stages) {
    if (const auto* lookup = std::get_if<stage::Lookup>(&stage.work)) add(lookup->table);
    if (const auto* normalize = std::get_if<stage::Normalize>(&stage.work)) {
      add(normalize->norm);
      if (normalize->scale) add_vector(normalize->scale->weight);
    }
    if (const auto* convolve = std::get_if<stage::Convolve>(&stage.work)) add_vector(convolve->convolution.filter);
    if (const auto* delta = std::get_if<stage::Delta>(&stage.work)) {
      add_vector(delta->rule.rates);
      add_vector(delta->rule.offsets);
    }
    if (const auto* product = std::get_if<stage::Product>(&stage.work)) {
      add(product->matrix);
      if (product->norm) add(*product->norm);
      for (const auto& norm : product->head_norms) {
        if (norm) add(*norm);
      }
      if (product->rope) add(*product->rope);
    }
  }

  uint64_t needed_bytes = size_bytes_;
  for (const auto& [fused, matrix] : matrices_) {
    for (const Slab& slab : matrix.slabs) needed_bytes += slab.size_bytes;
  }
  if (device.capabilities().host_memory) cpu::require_memory(needed_bytes, "the model");
  for (auto& [fused, matrix] : matrices_) {
    for (Slab& slab : matrix.slabs) slab.buffer = allocate(slab.size_bytes);
  }
}

Buffer Weights::allocate(uint64_t size_bytes) {
  size_bytes_ += size_bytes;
  return {device_, size_bytes};
}

void Weights::add(const FusedMatrix& fused) {
  const auto [entry, added] = matrices_.try_emplace(fused);
  if (!added) return;
  Matrix& matrix = entry->second;
  if (std::ranges::any_of(fused.parts, [](const Part& part) { return part.bias.has_value(); })) {
    matrix.bias = allocate(fused.rows * sizeof(float));
  }

  const uint32_t octets = padded(static_cast<uint32_t>(tensors_[fused.parts[0].matrix].shape[1])) / 8;
  for (auto part = fused.parts.begin(); part != fused.parts.end();) {
    const TensorType type = tensors_[part->matrix].type;
    const WeightLayout layout(type);
    const uint64_t quad_bytes = layout.code_bytes(1, octets) + layout.scale_bytes(1, octets);
    const uint64_t table_bytes = layout.table().size() * sizeof(uint32_t);
    const uint64_t most_quads =
        std::min(kMaxSlabQuads, (device_.capabilities().binding_bytes - kBindingAlignment - table_bytes) / quad_bytes);
    if (most_quads == 0) fail(ErrorKind::out_of_memory, "rows of {} weights are too long for this GPU", octets * 8);

    uint32_t quad = part->first_target / 4;
    part = std::find_if(part, fused.parts.end(), [&](const Part& next) { return tensors_[next.matrix].type != type; });
    const uint32_t end = (part == fused.parts.end() ? fused.rows : part->first_target) / 4;
    while (quad < end) {
      const auto quads = static_cast<uint32_t>(std::min<uint64_t>(most_quads, end - quad));
      const uint64_t scales_offset = round_up(layout.code_bytes(quads, octets), kBindingAlignment);
      matrix.slabs.push_back(
          {type, quad, quads, octets, scales_offset, scales_offset + layout.scale_bytes(quads, octets) + table_bytes});
      quad += quads;
    }
  }
}

void Weights::add(const op::Norm& norm) {
  add_vector(norm.scale);
  add_vector(norm.bias);
}

void Weights::add_vector(std::optional<WeightId> id) {
  if (!id || vectors_.contains(*id)) return;
  const std::vector<uint64_t>& shape = tensors_[*id].shape;
  vectors_[*id] = allocate(padded(static_cast<uint32_t>(shape[0])) * (shape.size() > 1 ? shape[1] : 1) * sizeof(float));
}

void Weights::add(const op::Rope& rope) {
  const auto [entry, added] = rope_turns_.try_emplace({rope.head_size, rope.frequencies});
  if (!added) return;
  std::vector<uint32_t> turns(padded(rope.head_size) / 2);
  std::ranges::transform(rope.frequencies, turns.begin(), [](double radians) {
    return static_cast<uint32_t>(std::llround(radians / (2 * std::numbers::pi) * 0x1p32));
  });
  entry->second = allocate(turns.size() * sizeof(uint32_t));
  entry->second.write(0, std::span(turns));
}

struct Weights::Upload {
  const LoadProgress& progress;
  uint64_t loaded_bytes = 0;
  uint64_t total_bytes = 0;
  uint64_t queued_bytes = 0;
  std::optional<ReadId> window_end;
  std::vector<std::byte> stored, codes, scales;
  std::vector<const std::byte*> rows;
};

Task<> Weights::upload(const LoadProgress& progress) {
  Upload upload{progress};
  for (const auto& [fused, matrix] : matrices_) {
    for (const Slab& slab : matrix.slabs) {
      const WeightLayout layout(slab.type);
      upload.total_bytes += layout.code_bytes(slab.quads, slab.octets) + layout.scale_bytes(slab.quads, slab.octets);
    }
  }
  // In the order of their ids, which is close to the file's, so that reading ahead is not wasted.
  auto vector = vectors_.begin();
  for (const auto& [fused, matrix] : matrices_) {
    for (; vector != vectors_.end() && vector->first < fused.parts[0].matrix; ++vector)
      co_await upload_vector(vector->first);
    if (matrix.bias.size_bytes()) co_await upload_bias(fused, matrix.bias);
    for (const Slab& slab : matrix.slabs) co_await upload_slab(fused, slab, upload);
  }
  for (; vector != vectors_.end(); ++vector) co_await upload_vector(vector->first);
  co_await end_window(upload, std::nullopt);
  tensors_.clear();
}

Task<> Weights::upload_vector(WeightId id) {
  const std::vector<float> values = co_await read_floats(tensors_[id]);
  vectors_.at(id).write(0, std::span(values));
}

Task<> Weights::upload_bias(const FusedMatrix& fused, const Buffer& bias) {
  std::vector<float> placed(fused.rows);
  for (const Part& part : fused.parts) {
    if (!part.bias) continue;
    const std::vector<float> values = co_await read_floats(tensors_[*part.bias]);
    for (uint32_t row = 0; row < part.rows; ++row) placed[part.target(row)] = values[part.source(row)];
  }
  bias.write(0, std::span(placed));
}

// Reads the fused matrix's rows from `first_target` on into `upload.rows`. Rows of padding are zeros.
Task<> Weights::read_rows(const FusedMatrix& fused, uint32_t first_target, size_t row_bytes, Upload& upload) {
  const auto count = static_cast<uint32_t>(upload.rows.size());
  // Whole runs are read, since their rows may be reordered.
  const auto range_of = [&](const Part& part) {
    return std::pair(part.rows_before(first_target), part.rows_before(first_target + count + part.run - 1));
  };
  const auto bytes_of = [&](const Part& part) {
    const auto [first, end] = range_of(part);
    return first == end ? 0 : (part.source(end - 1) + 1 - part.source(first)) * row_bytes;
  };
  size_t bytes = row_bytes;
  for (const Part& part : fused.parts) bytes += bytes_of(part);
  upload.stored.resize(std::max(upload.stored.size(), bytes));
  std::byte* free = std::fill_n(upload.stored.data(), row_bytes, std::byte{0});
  std::ranges::fill(upload.rows, upload.stored.data());
  for (const Part& part : fused.parts) {
    const auto [first, end] = range_of(part);
    if (first == end) continue;
    co_await tensors_[part.matrix].bytes->read(uint64_t{part.source(first)} * row_bytes, {free, bytes_of(part)});
    for (uint32_t row = first; row < end; ++row) {
      if (const uint32_t index = part.target(row) - first_target; index < count)
        upload.rows[index] = free + (part.source(row) - part.source(first)) * row_bytes;
    }
    free += bytes_of(part);
  }
}

Task<> Weights::upload_slab(const FusedMatrix& fused, const Slab& slab, Upload& upload) {
  const WeightLayout layout(slab.type);
  const auto code_bytes = [&](uint32_t quads) { return static_cast<size_t>(layout.code_bytes(quads, slab.octets)); };
  const auto scale_bytes = [&](uint32_t quads) { return static_cast<size_t>(layout.scale_bytes(quads, slab.octets)); };
  const auto row_bytes = static_cast<size_t>(format_of(slab.type).bytes(tensors_[fused.parts[0].matrix].shape[1]));
  const auto chunk_quads = static_cast<uint32_t>(divide_up(kChunkBytes, code_bytes(1)));

  const std::vector<uint32_t> table = layout.table();
  if (!table.empty()) slab.buffer.write(slab.size_bytes - table.size() * sizeof(uint32_t), std::span(table));

  for (uint32_t done = 0; done < slab.quads; done += chunk_quads) {
    const uint32_t quads = std::min(chunk_quads, slab.quads - done);
    upload.rows.resize(size_t{quads} * 4);
    upload.codes.resize(code_bytes(quads));
    upload.scales.resize(scale_bytes(quads));
    co_await read_rows(fused, (slab.first_quad + done) * 4, row_bytes, upload);
    for (uint32_t quad = 0; quad < quads; ++quad) {
      const std::byte** rows = &upload.rows[size_t{quad} * 4];
      layout.repack({{rows[0], rows[1], rows[2], rows[3]},
                     row_bytes,
                     slab.octets,
                     upload.codes.data() + code_bytes(quad),
                     upload.scales.data() + scale_bytes(quad)});
    }
    if (!upload.scales.empty())
      slab.buffer.write(slab.scales_offset_bytes + scale_bytes(done), std::span(upload.scales));
    slab.buffer.write(layout.code_bytes(done, slab.octets), std::span(upload.codes));

    upload.loaded_bytes += upload.codes.size() + upload.scales.size();
    if (upload.progress) upload.progress(upload.loaded_bytes, upload.total_bytes);
    if ((upload.queued_bytes += upload.codes.size()) >= kWindowBytes) {
      upload.queued_bytes = 0;
      co_await end_window(upload, device_.start_read(slab.buffer.part(0, sizeof(uint32_t))));
    }
  }
}

// Waits for the window before this one. A read tells when the writes before it are done.
Task<> Weights::end_window(Upload& upload, std::optional<ReadId> end) {
  std::array<std::byte, sizeof(uint32_t)> ignored;
  if (const auto earlier = std::exchange(upload.window_end, end)) co_await device_.finish_read(*earlier, ignored);
}

}  // namespace weft::gpu
