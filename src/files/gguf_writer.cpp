#include "files/gguf_writer.h"

#include <algorithm>
#include <concepts>
#include <set>
#include <stdexcept>

#include "base/arithmetic.h"
#include "base/error.h"
#include "files/gguf.h"
#include "files/tensor_extent.h"

namespace weft {
namespace {

constexpr uint32_t kVersion = 3;

template <class T>
void append(std::string& out, const T& value) {
  if constexpr (std::same_as<T, MetadataArray>) {
    append<uint32_t>(out, value.items.index());
    std::visit(
        [&]<class Item>(const std::vector<Item>& items) {
          append<uint64_t>(out, items.size());
          for (const auto& item : items) append<Item>(out, item);
        },
        value.items);
  } else if constexpr (std::same_as<T, std::string>) {
    append<uint64_t>(out, value.size());
    out += value;
  } else {
    out.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
}

}  // namespace

std::string gguf_header(const Metadata& metadata, std::span<const TensorLayout> tensors) {
  std::string header(kGgufMagic);
  append(header, kVersion);
  append<uint64_t>(header, tensors.size());
  append<uint64_t>(header, metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    append(header, key);
    append<uint32_t>(header, value.index());
    std::visit([&](const auto& typed) { append(header, typed); }, value);
  }

  std::set<std::string_view> names;
  uint64_t offset = 0;
  for (const auto& [name, type, shape] : tensors) {
    if (!names.insert(name).second) fail(ErrorKind::invalid_input, "tensor {} appears twice", name);
    if (shape.size() > kMaxGgufDimensions)
      fail(ErrorKind::unsupported, "tensor {} has too many dimensions for GGUF", name);
    append(header, name);
    append<uint32_t>(header, shape.size());
    for (size_t i = shape.size(); i-- > 0;) append(header, shape[i]);
    append(header, static_cast<uint32_t>(type));
    append(header, offset);
    offset += round_up(tensor_bytes(type, shape, "tensor " + name), gguf_alignment(metadata));
  }
  return header;
}

GgufWriter::GgufWriter(const std::filesystem::path& path, const Metadata& metadata,
                       std::span<const TensorLayout> tensors)
    : file_(path), alignment_(gguf_alignment(metadata)) {
  const std::string header = gguf_header(metadata, tensors);
  for (const auto& [name, type, shape] : tensors) {
    if (const uint64_t bytes = tensor_bytes(type, shape, name); bytes > 0) tensor_bytes_.push_back(bytes);
  }
  file_.write(header);
  pad(header.size());
}

void GgufWriter::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (tensor_ == tensor_bytes_.size()) throw std::logic_error("more bytes were written than the tensors hold");
    const size_t count = std::min<uint64_t>(bytes.size(), tensor_bytes_[tensor_] - written_bytes_);
    file_.write(bytes.first(count));
    bytes = bytes.subspan(count);
    written_bytes_ += count;
    if (written_bytes_ == tensor_bytes_[tensor_]) {
      pad(written_bytes_);
      written_bytes_ = 0;
      ++tensor_;
    }
  }
}

void GgufWriter::commit() {
  if (tensor_ != tensor_bytes_.size()) throw std::logic_error("fewer bytes were written than the tensors hold");
  file_.commit();
}

void GgufWriter::pad(uint64_t after_bytes) {
  file_.write(std::string(round_up(after_bytes, alignment_) - after_bytes, '\0'));
}

}  // namespace weft
