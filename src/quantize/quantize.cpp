#include "quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <span>

#include "base/error.h"
#include "files/gguf_writer.h"

namespace weft {
namespace {

constexpr uint64_t kChunkValues = uint64_t{1} << 18U;  // a multiple of every block size

// llama.cpp's `general.file_type`.
uint32_t file_type(TensorType type) {
  using enum TensorType;
  static const std::map<TensorType, uint32_t> ids = {{f32, 0},   {f16, 1},   {q4_0, 2},    {q4_1, 3},    {q8_0, 7},
                                                     {q5_0, 8},  {q5_1, 9},  {q2_k, 10},   {q3_k, 11},   {q4_k, 14},
                                                     {q5_k, 16}, {q6_k, 18}, {iq4_nl, 25}, {iq4_xs, 30}, {bf16, 32}};
  return ids.at(type);
}

Metadata output_metadata(const Model& model, TensorType type) {
  Metadata metadata;
  for (const auto& [key, value] : model.metadata.entries()) {
    if (!key.starts_with("split.") && !key.starts_with("quantize.")) metadata.set(key, value);
  }
  metadata.set("general.file_type", file_type(type));
  metadata.set("general.quantization_version", uint32_t{2});
  if (!metadata.contains("tokenizer.ggml.model")) metadata.set("tokenizer.ggml.model", std::string("none"));
  return metadata;
}

bool same_tensor(const StoredTensor& a, const StoredTensor& b) {
  if (a.type != b.type || a.shape != b.shape) return false;
  std::vector<std::byte> chunk_a;
  std::vector<std::byte> chunk_b;
  for (uint64_t offset = 0; offset < a.bytes->size(); offset += kChunkValues) {
    chunk_a.resize(std::min(kChunkValues, a.bytes->size() - offset));
    chunk_b.resize(chunk_a.size());
    a.bytes->read(offset, chunk_a).get();
    b.bytes->read(offset, chunk_b).get();
    if (std::memcmp(chunk_a.data(), chunk_b.data(), chunk_a.size()) != 0) return false;
  }
  return true;
}

// In the order of first use, so that loading reads the file front to back.
std::vector<std::string> tensors_to_write(const Model& model) {
  std::vector<std::string> names;
  names.reserve(model.tensors.size());
  for (const Weight& weight : model.graph.weights) names.push_back(weight.name);
  for (const auto& [name, tensor] : model.tensors) {
    if (std::ranges::count(names, name) == 0) names.insert(names.begin(), name);
  }
  // Some checkpoints store a tied head as a copy.
  if (!model.config.tied_head &&
      same_tensor(model.tensors.at("token_embd.weight"), model.tensors.at("output.weight"))) {
    std::erase(names, "output.weight");
  }
  return names;
}

bool all_finite(std::span<const float> values) {
  uint32_t others = 0;  // no early exit, so that it vectorises
  for (const float value : values) others += std::isfinite(value) ? 0 : 1;
  return others == 0;
}

// `consume` is given each chunk of the new bytes, and how many of the source's it came from.
void convert(const StoredTensor& source, const TensorLayout& layout,
             const std::function<void(std::span<const std::byte>, uint64_t)>& consume) {
  const Format& from = format_of(source.type);
  const Format& to = format_of(layout.type);
  const uint64_t count = source.bytes->size() / from.block_bytes * from.block_values;
  std::vector<std::byte> stored;
  std::vector<float> values;
  std::vector<std::byte> encoded;
  for (uint64_t first = 0; first < count; first += kChunkValues) {
    values.resize(std::min(kChunkValues, count - first));
    stored.resize(from.bytes(values.size()));
    source.bytes->read(from.bytes(first), stored).get();
    from.decode(stored, values);
    if (!all_finite(values)) fail(ErrorKind::corrupt_file, "tensor {} holds NaN or infinity", layout.name);
    if (from.type == to.type) {  // encoding again could round differently
      consume(stored, stored.size());
      continue;
    }
    encoded.resize(to.bytes(values.size()));
    to.encode(values, encoded);
    to.decode(encoded, values);
    if (!all_finite(values)) {
      fail(ErrorKind::invalid_input, "tensor {} holds values too large for {}", layout.name, to.name);
    }
    consume(encoded, stored.size());
  }
}

}  // namespace

QuantizeReport quantize(const Model& model, const std::filesystem::path& output, const QuantizeOptions& options) {
  QuantizeReport report;
  std::vector<TensorLayout> layouts;
  uint64_t total_bytes = 0;
  for (const std::string& name : tensors_to_write(model)) {
    const StoredTensor& tensor = model.tensors.at(name);
    TensorType type = tensor.shape.size() == 1 ? TensorType::f32 : options.type;
    if (tensor.shape.back() % format_of(type).block_values != 0) {
      type = TensorType::f16;
      report.kept_in_f16.push_back(name);
    }
    layouts.push_back({name, type, tensor.shape});
    total_bytes += tensor.bytes->size();
    report.parameters += tensor.shape.front() * (tensor.shape.size() == 1 ? 1 : tensor.shape.back());
  }

  GgufWriter writer(output, output_metadata(model, options.type), layouts);
  uint64_t done_bytes = 0;
  for (const TensorLayout& layout : layouts) {
    convert(model.tensors.at(layout.name), layout, [&](std::span<const std::byte> bytes, uint64_t source_bytes) {
      writer.write(bytes);
      report.tensor_bytes += bytes.size();
      done_bytes += source_bytes;
      if (options.progress) options.progress(done_bytes, total_bytes);
    });
  }
  writer.commit();
  return report;
}

}  // namespace weft
