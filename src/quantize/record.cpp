#include "quantize/record.h"

#include <array>

#include "base/error.h"
#include "quantize/conversion.h"

namespace weft {
namespace {

constexpr uint32_t kVersion = 1;
constexpr std::string_view kVersionKey = "weft.record_version";
constexpr std::string_view kNamesKey = "weft.tensors.names";
constexpr std::string_view kHashesKey = "weft.tensors.sha256";
constexpr std::array<std::pair<std::string_view, std::string Record::*>, 5> kTextKeys = {
    {{"weft.source.name", &Record::source},
     {"weft.source.revision", &Record::revision},
     {"weft.source.sha256", &Record::source_sha256},
     {"weft.recipe", &Record::recipe},
     {"weft.calibration.sha256", &Record::calibration_sha256}}};

}  // namespace

void Record::write_to(Metadata& metadata) const {
  metadata.set(kVersionKey, kVersion);
  for (const auto& [key, field] : kTextKeys) {
    if (!(this->*field).empty()) metadata.set(key, this->*field);
  }
  std::vector<std::string> names, hashes;
  for (const auto& [name, hash] : tensor_sha256) names.push_back(name), hashes.push_back(hash);
  metadata.set(kNamesKey, std::move(names));
  metadata.set(kHashesKey, std::move(hashes));
}

std::optional<Record> Record::read_from(const Metadata& metadata) {
  const auto version = metadata.find<uint32_t>(kVersionKey);
  if (!version) return std::nullopt;
  if (version != kVersion) fail(ErrorKind::unsupported, "the file's record has version {}, not {}", *version, kVersion);
  Record record;
  for (const auto& [key, field] : kTextKeys) record.*field = metadata.get<std::string>(key, "");
  const auto names = metadata.get<std::vector<std::string>>(kNamesKey);
  const auto hashes = metadata.get<std::vector<std::string>>(kHashesKey);
  if (names.size() != hashes.size()) fail(ErrorKind::corrupt_file, "{} and {} differ in length", kNamesKey, kHashesKey);
  for (size_t i = 0; i < names.size(); ++i) record.tensor_sha256[names[i]] = hashes[i];
  return record;
}

void Record::verify(const StoredTensors& tensors) const {
  for (const auto& [name, hash] : tensor_sha256) {
    if (!tensors.contains(name)) fail(ErrorKind::corrupt_file, "tensor {} is recorded but missing", name);
  }
  for (const auto& [name, tensor] : tensors) {
    const auto recorded = tensor_sha256.find(name);
    if (recorded == tensor_sha256.end() || recorded->second != hash_of(*tensor.bytes)) {
      fail(ErrorKind::corrupt_file, "tensor {} does not match its recorded SHA-256", name);
    }
  }
}

}  // namespace weft
