// The types with 32 values a block.
#include "formats/layout.h"

namespace weft {
namespace {

// A scale, perhaps an offset, perhaps the codes' fifth bits, then their low four.
template <uint32_t kBits, bool kOffset, bool kTable = false>
struct Nibbles {
  static constexpr uint32_t kValues = 32;
  static constexpr uint32_t kCodes = kOffset ? 4 : 2;
  static constexpr uint32_t kBytes = kCodes + 4 * kBits;
  static constexpr Grid kGrid = {.code_bits = kBits,
                                 .group_values = 32,
                                 .zero_code = kOffset || kTable ? 0 : 1 << (kBits - 1),
                                 .table = std::span(kIq4Levels).first(kTable ? 16 : 0),
                                 .max_group_offset = kOffset};

  static void link(const auto& bits, Block& block) {
    bits.half(0, block.scale);
    if (kOffset) bits.half(2, block.offset);
    bits.template plane<4, 16>(kBytes - 16, 32, &block.codes);
    if (kBits == 5) bits.template plane<1, 1, 4>(kCodes, 32, &block.codes);
  }
};

struct Q8_0 {
  static constexpr uint32_t kValues = 32;
  static constexpr uint32_t kBytes = 34;
  static constexpr Grid kGrid = {.code_bits = 8, .group_values = 32, .zero_code = 128};

  static void link(const auto& bits, Block& block) {
    bits.half(0, block.scale);
    bits.template run<8>({2, 32}, &block.codes);
  }
};

constexpr std::array kSmallBlockFormats = {
    grid_format<Q8_0>(TensorType::q8_0, "q8_0"),
    grid_format<Nibbles<4, false>>(TensorType::q4_0, "q4_0"),
    grid_format<Nibbles<4, true>>(TensorType::q4_1, "q4_1"),
    grid_format<Nibbles<5, false>>(TensorType::q5_0, "q5_0"),
    grid_format<Nibbles<5, true>>(TensorType::q5_1, "q5_1"),
    grid_format<Nibbles<4, false, true>>(TensorType::iq4_nl, "iq4_nl"),
};

}  // namespace

std::span<const Format> small_block_formats() { return kSmallBlockFormats; }

}  // namespace weft
