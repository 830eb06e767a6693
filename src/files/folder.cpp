#include "files/folder.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"

namespace weft {

bool stays_in_folder(std::string_view name) {
  // Windows gives meaning to backslashes and colons.
  if (std::ranges::any_of(name, [](unsigned char c) { return c < 0x20 || c == '\\' || c == ':'; })) return false;
  for (size_t start = 0; start <= name.size();) {
    const size_t end = std::min(name.find('/', start), name.size());
    // A URL reads "%2e" as a dot.
    const std::string part = lower_case(name.substr(start, end - start));
    if (trim(part, ". ").empty() || part.find("%2e") != std::string::npos) return false;
    start = end + 1;
  }
  return true;
}

Task<std::shared_ptr<const ByteSource>> open_required(const Folder& folder, std::string name) {
  if (!stays_in_folder(name)) fail(ErrorKind::corrupt_file, "the file name '{}' leaves the model's folder", name);
  auto file = co_await folder.open(name);
  if (!file) fail(ErrorKind::io, "{} is missing from the model's folder", name);
  co_return file;
}

Task<std::optional<std::string>> read_text(const Folder& folder, std::string name) {
  const auto file = co_await folder.open(name);
  if (!file) co_return std::nullopt;
  co_return co_await read_text(*file, name);
}

Task<std::optional<Json>> read_json(const Folder& folder, std::string name) {
  const auto text = co_await read_text(folder, name);
  if (!text) co_return std::nullopt;
  co_return std::make_optional(parse_json(*text, name));
}

}  // namespace weft
