#include "files/safetensors_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/json.h"
#include "base/output_file.h"
#include "files/tensor_extent.h"

namespace weft {
namespace {

void copy(const ByteSource& source, OutputFile& file) {
  constexpr uint64_t kPieceBytes = uint64_t{4} << 20U;
  std::vector<std::byte> piece;
  for (uint64_t offset = 0; offset < source.size(); offset += piece.size()) {
    piece.resize(std::min(kPieceBytes, source.size() - offset));
    source.read(offset, piece).get();
    file.write(piece);
  }
}

uint64_t value_bytes(const RawTensor& tensor) {
  uint64_t bytes = tensor.bytes->size();
  for (const uint64_t length : tensor.shape) bytes /= std::max<uint64_t>(length, 1);
  return bytes;
}

}  // namespace

void write_safetensors(const std::filesystem::path& path, const StoredTensors& tensors) {
  RawTensors raw;
  for (const auto& [name, tensor] : tensors) {
    const std::string dtype = gguf_type_name(static_cast<uint32_t>(tensor.type));
    if (format_of(tensor.type).block_values != 1) {
      fail(ErrorKind::unsupported, "tensor {} has type {}, which safetensors cannot hold", name, dtype);
    }
    const uint64_t bytes = tensor_bytes(tensor.type, tensor.shape, "tensor " + name);
    if (bytes != tensor.bytes->size()) fail(ErrorKind::invalid_input, "tensor {} does not match its shape", name);
    raw[name] = {dtype, tensor.shape, tensor.bytes};
  }
  write_raw_safetensors(path, raw);
}

void write_raw_safetensors(const std::filesystem::path& path, const RawTensors& tensors) {
  // Gaps are forbidden, so wider types go first to keep every value aligned.
  std::vector<const RawTensors::value_type*> ordered;
  for (const auto& entry : tensors) ordered.push_back(&entry);
  std::ranges::stable_sort(ordered, std::greater(), [](const auto* entry) { return value_bytes(entry->second); });

  Json header = Json::object();
  uint64_t offset = 0;
  for (const auto* entry : ordered) {
    const auto& [name, tensor] = *entry;
    const uint64_t end = offset + tensor.bytes->size();
    header[name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), sizeof(uint64_t)), ' ');
  const uint64_t length = text.size();

  OutputFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for (const auto* entry : ordered) copy(*entry->second.bytes, file);
  file.commit();
}

}  // namespace weft
