#include "base/half.h"
#include "formats/block_format.h"

namespace weft {
namespace {

struct BlockF16 {
  static constexpr uint32_t kValues = 1;

  uint16_t stored;

  void decode(float* value) const { *value = f16_to_f32(stored); }
  void encode(const float* value) { stored = f32_to_f16(*value); }
};

}  // namespace

constinit const Format kFormatF16 = block_format<BlockF16>(TensorType::f16, "f16");

}  // namespace weft
