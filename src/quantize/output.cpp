#include "quantize/output.h"

#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "base/formatted.h"
#include "files/digest.h"
#include "files/tensor_extent.h"
#include "quantize/conversion.h"

namespace weft {
namespace {

uint64_t bytes_of(const TensorLayout& layout) { return tensor_bytes(layout.type, layout.shape, layout.name); }

// llama.cpp's `general.file_type`, by the bulkiest type.
uint32_t file_type(std::span<const TensorLayout> layouts) {
  using enum TensorType;
  static const std::map<TensorType, uint32_t> ids = {{f32, 0},   {f16, 1},   {q4_0, 2},    {q4_1, 3},    {q8_0, 7},
                                                     {q5_0, 8},  {q5_1, 9},  {q2_k, 10},   {q3_k, 11},   {q4_k, 14},
                                                     {q5_k, 16}, {q6_k, 18}, {iq4_nl, 25}, {iq4_xs, 30}, {bf16, 32}};
  std::map<TensorType, uint64_t> bytes;
  for (const TensorLayout& layout : layouts) bytes[layout.type] += bytes_of(layout);
  return ids.at(std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; })->first);
}

// In the order of first use, so that loading reads the file front to back.
std::vector<TensorLayout> layouts_of(const Model& model, const fitting::Types& types) {
  std::vector<TensorLayout> layouts;
  for (const Weight& weight : model.graph.weights) {
    layouts.push_back({weight.name, weight.is_matrix() ? types.at(weight.name) : TensorType::f32, weight.shape});
  }
  for (const auto& [name, tensor] : model.tensors) {
    if (std::ranges::count(layouts, name, &TensorLayout::name) > 0) continue;
    layouts.insert(layouts.begin(), {name, tensor.shape.size() == 1 ? TensorType::f32 : tensor.type, tensor.shape});
  }
  return layouts;
}

}  // namespace

Output::Output(const Source& source, const fitting::Types& types, OutputRequest request)
    : request_(std::move(request)) {
  const std::vector<TensorLayout> layouts = layouts_of(source.model, types);
  for (const auto& [key, value] : source.model.metadata.entries()) {
    if (key.starts_with("split.") || key.starts_with("quantize.") || key.starts_with("weft.")) continue;
    metadata_.set(key, value);
  }
  metadata_.set("general.file_type", file_type(layouts));
  metadata_.set("general.quantization_version", uint32_t{2});
  if (!metadata_.contains("tokenizer.ggml.model")) metadata_.set("tokenizer.ggml.model", std::string("none"));
  for (const TensorLayout& layout : layouts)
    request_.record.tensor_sha256[layout.name] = Digest().hex();  // for its size

  shards_ = {{request_.path, layouts}};
  if (request_.split_bytes > 0) split(layouts);
  for (const Shard& shard : shards_) {
    source.check_spared_by(shard.path);
    const OutputFile can_be_made(shard.path);
  }
}

Metadata Output::metadata_of(size_t shard) const {
  Metadata metadata = shard == 0 ? metadata_ : Metadata();
  if (shard == 0 && !request_.record.source.empty()) request_.record.write_to(metadata);
  if (shards_.size() == 1) return metadata;
  if (const MetadataValue* alignment = metadata_.value("general.alignment"))
    metadata.set("general.alignment", *alignment);
  metadata.set("split.no", static_cast<uint16_t>(shard));
  metadata.set("split.count", static_cast<uint16_t>(shards_.size()));
  metadata.set("split.tensors.count", static_cast<int32_t>(request_.record.tensor_sha256.size()));
  return metadata;
}

void Output::split(std::span<const TensorLayout> layouts) {
  constexpr uint64_t kEntryBytes = 256;  // more than a tensor's entry in a header, or than the keys of a later shard
  const uint32_t alignment = gguf_alignment(metadata_);
  const uint64_t overhead = kEntryBytes + alignment;
  uint64_t used = gguf_header(metadata_of(0), {}).size() + overhead;
  uint64_t least = used;
  for (const TensorLayout& layout : layouts) least = std::max(least, bytes_of(layout) + 2 * overhead);
  if (least > request_.split_bytes) {
    fail(ErrorKind::invalid_input, "shards must hold at least {} bytes, since no tensor or header can be divided",
         least);
  }
  shards_ = {{request_.path}};
  for (const TensorLayout& layout : layouts) {
    if (used + bytes_of(layout) + overhead > request_.split_bytes) shards_.emplace_back(), used = overhead;
    shards_.back().tensors.push_back(layout);
    used += bytes_of(layout) + overhead;
  }
  std::filesystem::path stem = request_.path;
  if (stem.extension() == ".gguf") stem.replace_extension();
  for (size_t i = 0; i < shards_.size() && shards_.size() > 1; ++i) {
    shards_[i].path = formatted("{}-{:05}-of-{:05}.gguf", stem.string(), i + 1, shards_.size());
  }
}

void Output::write(const StoredTensors& tensors, const fitting::Progress& progress) {
  // The hashes go before the tensors, which are therefore converted twice rather than held.
  const bool hashed = !request_.record.source.empty();
  uint64_t done = 0, total = 0;
  for (const Shard& shard : shards_) {
    for (const TensorLayout& layout : shard.tensors) total += bytes_of(layout) * (hashed ? 2 : 1);
  }
  const auto pass_on = [&](const TensorLayout& layout, const ChunkConsumer& consume) {
    convert(tensors.at(layout.name), layout.type, layout.name, [&](std::span<const std::byte> chunk) {
      consume(chunk);
      progress(done += chunk.size(), total);
    });
  };
  for (size_t i = 0; i < shards_.size() && hashed; ++i) {
    for (const TensorLayout& layout : shards_[i].tensors) {
      Digest hash;
      pass_on(layout, [&](std::span<const std::byte> chunk) { hash.add(chunk); });
      request_.record.tensor_sha256[layout.name] = hash.hex();
    }
  }
  std::deque<GgufWriter> writers;
  for (size_t i = 0; i < shards_.size(); ++i) {
    GgufWriter& writer = writers.emplace_back(shards_[i].path, metadata_of(i), shards_[i].tensors);
    for (const TensorLayout& layout : shards_[i].tensors) {
      pass_on(layout, [&](std::span<const std::byte> chunk) { writer.write(chunk); });
    }
  }
  // Loading starts from the first, so that one appears last.
  for (auto writer = writers.rbegin(); writer != writers.rend(); ++writer) writer->commit();
}

}  // namespace weft
