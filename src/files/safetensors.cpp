#include "files/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"
#include "files/tensor_extent.h"

namespace weft {
namespace {

constexpr uint64_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxJsonHeaderBytes = 100'000'000;  // the format's own limit

// These dtypes are spelled as GGUF spells them.
std::optional<TensorType> readable_type(std::string_view dtype) {
  for (const Format& format : all_formats()) {
    if (format.block_values == 1 && gguf_type_name(static_cast<uint32_t>(format.type)) == dtype) return format.type;
  }
  return std::nullopt;
}

struct Entry {
  std::string dtype;
  std::vector<uint64_t> shape;
  uint64_t offset;
  uint64_t size;
};

Entry parse_entry(const Json& entry, std::string_view subject) {
  const auto numbers = [&](const char* key) {
    const auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, &Json::is_number_unsigned)) {
      fail(ErrorKind::corrupt_file, "{} has no valid {}", subject, key);
    }
    return list->get<std::vector<uint64_t>>();
  };
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) fail(ErrorKind::corrupt_file, "{} has no valid dtype", subject);
  const auto ends = numbers("data_offsets");
  if (ends.size() != 2 || ends[0] > ends[1]) fail(ErrorKind::corrupt_file, "{} has no valid data_offsets", subject);
  return {dtype->get<std::string>(), numbers("shape"), ends[0], ends[1] - ends[0]};
}

Task<uint64_t> read_header_length(const ByteSource& file, std::string name) {
  std::string start(std::min(file.size(), kLengthBytes + 1), '\0');
  if (!start.empty()) co_await file.read(0, std::as_writable_bytes(std::span(start)));
  if (start.size() <= kLengthBytes || start.back() != '{') fail_wrong_format(name, start, "safetensors");
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > file.size() - kLengthBytes) {
    fail(ErrorKind::corrupt_file, "{} is truncated or corrupt: its header passes the end of the file", name);
  }
  if (length > kMaxJsonHeaderBytes) {
    fail(ErrorKind::corrupt_file, "{} has a header larger than the limit of {} bytes", name, kMaxJsonHeaderBytes);
  }
  co_return length;
}

}  // namespace

const StoredTensor* Safetensors::find(std::string_view name) const {
  if (const auto found = tensors.find(name); found != tensors.end()) return &found->second;
  if (const auto found = unreadable.find(name); found != unreadable.end()) {
    fail(ErrorKind::unsupported, "tensor {} has dtype {}, which is not supported (Weft reads F32, F16 and BF16)", name,
         found->second.dtype);
  }
  return nullptr;
}

Task<Safetensors> read_safetensors(std::shared_ptr<const ByteSource> file, std::string name) {
  const uint64_t header_bytes = co_await read_header_length(*file, name);
  const auto header_source = slice(file, kLengthBytes, header_bytes);
  const Json header = parse_json(co_await read_text(*header_source, name), "the header of " + name);

  Safetensors result;
  std::vector<TensorExtent> extents;
  for (const auto& [tensor, description] : header.get_ref<const Json::object_t&>()) {
    if (tensor == "__metadata__") continue;
    const std::string subject = std::string(name).append(": tensor ").append(tensor);
    Entry entry = parse_entry(description, subject);
    extents.push_back({tensor, entry.offset, entry.size});
    if (const auto type = readable_type(entry.dtype)) {
      const uint64_t needed = tensor_bytes(*type, entry.shape, subject);
      if (needed != entry.size) {
        fail(ErrorKind::corrupt_file, "{} has {} bytes, but its shape needs {}", subject, entry.size, needed);
      }
      result.tensors.emplace(tensor, StoredTensor{*type, std::move(entry.shape), nullptr});
    } else {
      result.unreadable.emplace(tensor, RawTensor{std::move(entry.dtype), std::move(entry.shape), nullptr});
    }
  }

  const uint64_t data_start = kLengthBytes + header_bytes;
  const uint64_t data_bytes = file->size() - data_start;
  check_extents(extents, data_bytes, name);
  uint64_t used_bytes = 0;
  for (const auto& [tensor, offset, size] : extents) {
    used_bytes += size;
    auto& bytes =
        result.tensors.contains(tensor) ? result.tensors.at(tensor).bytes : result.unreadable.at(tensor).bytes;
    bytes = slice(file, data_start + offset, size);
  }
  // The format forbids gaps. A header length that is off by a little would shift every tensor, and shows up here.
  if (used_bytes != data_bytes) {
    fail(ErrorKind::corrupt_file, "{} is corrupt: {} of its bytes belong to no tensor", name, data_bytes - used_bytes);
  }
  co_return result;
}

std::set<std::string> shard_names(const Json& index) {
  const auto shards = index.find("weight_map");
  if (shards == index.end() || !shards->is_object() || !std::ranges::all_of(*shards, &Json::is_string)) {
    fail(ErrorKind::corrupt_file, "{} has no valid weight_map", kCheckpointIndex);
  }
  std::set<std::string> names;
  for (const Json& shard : *shards) {
    const auto& name = shard.get_ref<const std::string&>();
    if (!stays_in_folder(name)) {
      fail(ErrorKind::corrupt_file, "{} names the shard '{}', which leaves its folder", kCheckpointIndex, name);
    }
    names.insert(name);
  }
  return names;
}

Task<Safetensors> read_safetensors(const Folder& folder) {
  if (auto file = co_await folder.open(kCheckpointFile)) {
    co_return co_await read_safetensors(std::move(file), kCheckpointFile);
  }
  const auto index = co_await read_json(folder, kCheckpointIndex);
  if (!index) fail(ErrorKind::io, "the model's folder has neither {} nor {}", kCheckpointFile, kCheckpointIndex);

  std::map<std::string, Safetensors> shards;
  for (const std::string& name : shard_names(*index)) {
    auto file = co_await open_required(folder, name);
    shards.emplace(name, co_await read_safetensors(std::move(file), name));
  }
  // The index decides where a tensor comes from, should two shards have it.
  Safetensors whole;
  for (const auto& [tensor, name] : index->at("weight_map").get_ref<const Json::object_t&>()) {
    Safetensors& shard = shards.at(name.get<std::string>());
    whole.tensors.insert(shard.tensors.extract(tensor));
    whole.unreadable.insert(shard.unreadable.extract(tensor));
  }
  for (auto& [name, shard] : shards) {
    whole.tensors.merge(shard.tensors);
    whole.unreadable.merge(shard.unreadable);
  }
  co_return whole;
}

}  // namespace weft
