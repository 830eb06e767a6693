#include "formats/block_format.h"

namespace weft {
namespace {

struct BlockF32 {
  static constexpr uint32_t kValues = 1;

  float stored;

  void decode(float* value) const { *value = stored; }
  void encode(const float* value) { stored = *value; }
};

}  // namespace

constinit const Format kFormatF32 = block_format<BlockF32>(TensorType::f32, "f32");

}  // namespace weft
