#include <cstring>

#include "base/half.h"
#include "formats/families.h"

namespace weft {
namespace {

constexpr float unchanged(float value) { return value; }

// Values are copied in and out, so their bytes need no alignment.
template <class Stored, float (*kWiden)(Stored), Stored (*kNarrow)(float)>
constexpr Format float_format(TensorType type, std::string_view name) {
  const auto decode = [](std::span<const std::byte> bytes, std::span<float> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      Stored stored;
      std::memcpy(&stored, &bytes[i * sizeof(Stored)], sizeof(Stored));
      values[i] = kWiden(stored);
    }
  };
  const auto encode = [](std::span<const float> values, std::span<std::byte> bytes) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Stored stored = kNarrow(values[i]);
      std::memcpy(&bytes[i * sizeof(Stored)], &stored, sizeof(Stored));
    }
  };
  return {type, name, 1, sizeof(Stored), decode, encode};
}

constexpr std::array kFloatFormats = {
    float_format<float, unchanged, unchanged>(TensorType::f32, "f32"),
    float_format<uint16_t, f16_to_f32, f32_to_f16>(TensorType::f16, "f16"),
    float_format<uint16_t, bf16_to_f32, f32_to_bf16>(TensorType::bf16, "bf16"),
};

}  // namespace

std::span<const Format> float_formats() { return kFloatFormats; }

}  // namespace weft
