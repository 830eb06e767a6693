#include "formats/format.h"

#include <array>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "formats/families.h"

namespace weft {

std::span<const Format> all_formats() {
  static const std::vector<Format> formats = [] {
    std::vector<Format> all;
    for (const auto family : {float_formats(), small_block_formats(), super_block_formats()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  return formats;
}

const Format* find_format(uint32_t gguf_id) {
  for (const Format& format : all_formats()) {
    if (static_cast<uint32_t>(format.type) == gguf_id) return &format;
  }
  return nullptr;
}

const Format& format_of(TensorType type) {
  const auto id = static_cast<uint32_t>(type);
  if (const Format* format = find_format(id)) return *format;
  fail(ErrorKind::unsupported, "tensor type {} is not supported (Weft has {})", gguf_type_name(id), format_names());
}

const Format& format_named(std::string_view name) {
  for (const Format& format : all_formats()) {
    if (format.name == lower_case(name)) return format;
  }
  fail(ErrorKind::unsupported, "tensor type {} is not supported (Weft has {})", name, format_names());
}

std::string format_names() {
  std::string names;
  for (const Format& format : all_formats()) names.append(names.empty() ? "" : ", ").append(format.name);
  return names;
}

std::string gguf_type_name(uint32_t gguf_id) {
  // By id, retired ones included: files that use them are still about.
  static constexpr std::array kNames = {
      "F32",        "F16",        "Q4_0",       "Q4_1",  "Q4_2",     "Q4_3",     "Q5_0",     "Q5_1",    "Q8_0",
      "Q8_1",       "Q2_K",       "Q3_K",       "Q4_K",  "Q5_K",     "Q6_K",     "Q8_K",     "IQ2_XXS", "IQ2_XS",
      "IQ3_XXS",    "IQ1_S",      "IQ4_NL",     "IQ3_S", "IQ2_S",    "IQ4_XS",   "I8",       "I16",     "I32",
      "I64",        "F64",        "IQ1_M",      "BF16",  "Q4_0_4_4", "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",   "TQ2_0",
      "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4", "NVFP4",    "Q1_0"};
  return gguf_id < kNames.size() ? kNames.at(gguf_id) : "#" + std::to_string(gguf_id);
}

}  // namespace weft
