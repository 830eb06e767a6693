#include "base/half.h"
#include "formats/block_format.h"

namespace weft {
namespace {

struct BlockBF16 {
  static constexpr uint32_t kValues = 1;

  uint16_t stored;

  void decode(float* value) const { *value = bf16_to_f32(stored); }
  void encode(const float* value) { stored = f32_to_bf16(*value); }
};

}  // namespace

constinit const Format kFormatBF16 = block_format<BlockBF16>(TensorType::bf16, "bf16");

}  // namespace weft
