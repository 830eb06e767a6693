// The types with 256 values a block, in groups whose scales are small integers.
#include "formats/layout.h"

namespace weft {
namespace {

struct SuperBlock {
  static constexpr uint32_t kValues = 256;
};

struct Q2_K : SuperBlock {
  static constexpr uint32_t kBytes = 84;
  static constexpr Grid kGrid = {
      .code_bits = 2, .group_values = 16, .min_group_scale = 0, .max_group_scale = 15, .max_group_offset = 15};

  static void link(const auto& bits, Block& block) {
    bits.template run<4>({0, 16}, &block.group_scales);
    bits.template run<4>({0, 16, 4}, &block.group_offsets);
    bits.template plane<2, 32>(16, 256, &block.codes);
    bits.half(80, block.scale);
    bits.half(82, block.offset);
  }
};

struct Q3_K : SuperBlock {
  static constexpr uint32_t kBytes = 110;
  static constexpr int kScaleBias = 32;
  static constexpr Grid kGrid = {
      .code_bits = 3, .group_values = 16, .zero_code = 4, .min_group_scale = -32, .max_group_scale = 31};

  static void link(const auto& bits, Block& block) {
    bits.template plane<2, 32>(32, 256, &block.codes);
    bits.template plane<1, 32, 2>(0, 256, &block.codes);
    bits.template plane<4, 8>(96, 16, &block.group_scales);
    bits.template plane<2, 4, 4>(104, 16, &block.group_scales);
    bits.half(108, block.scale);
  }
};

template <uint32_t kBits>
struct Q4_K_Q5_K : SuperBlock {
  static constexpr uint32_t kBytes = 16 + 32 * kBits;
  static constexpr Grid kGrid = {
      .code_bits = kBits, .group_values = 32, .min_group_scale = 0, .max_group_scale = 63, .max_group_offset = 63};

  // Of eight 6-bit numbers, the last four are in bytes 12 to 15 and in the spare bits of the first four.
  static void link_sixes(const auto& bits, size_t byte, uint32_t shift, auto& numbers) {
    bits.template run<6>({byte, 4}, &numbers[0]);
    bits.template run<4>({12, 4, shift}, &numbers[4]);
    bits.template run<2, 4>({byte, 4, 6}, &numbers[4]);
  }

  static void link(const auto& bits, Block& block) {
    bits.half(0, block.scale);
    bits.half(2, block.offset);
    link_sixes(bits, 4, 0, block.group_scales);
    link_sixes(bits, 8, 4, block.group_offsets);
    bits.template plane<4, 32>(kBytes - 128, 256, &block.codes);
    if (kBits == 5) bits.template plane<1, 32, 4>(16, 256, &block.codes);
  }
};

struct Q6_K : SuperBlock {
  static constexpr uint32_t kBytes = 210;
  static constexpr Grid kGrid = {
      .code_bits = 6, .group_values = 16, .zero_code = 32, .min_group_scale = -128, .max_group_scale = 127};

  static void link(const auto& bits, Block& block) {
    bits.template plane<4, 64>(0, 256, &block.codes);
    bits.template plane<2, 32, 4>(128, 256, &block.codes);
    bits.template run<8>({192, 16}, &block.group_scales);
    bits.half(208, block.scale);
  }
};

struct IQ4_XS : SuperBlock {
  static constexpr uint32_t kBytes = 136;
  static constexpr int kScaleBias = 32;
  static constexpr Grid kGrid = {
      .code_bits = 4, .group_values = 32, .table = kIq4Levels, .min_group_scale = -32, .max_group_scale = 31};

  static void link(const auto& bits, Block& block) {
    bits.half(0, block.scale);
    bits.template plane<4, 1>(4, 8, &block.group_scales);
    bits.template plane<2, 1, 4>(2, 8, &block.group_scales);
    bits.template plane<4, 16>(8, 256, &block.codes);
  }
};

constexpr std::array kSuperBlockFormats = {
    grid_format<Q2_K>(TensorType::q2_k, "q2_k"),         grid_format<Q3_K>(TensorType::q3_k, "q3_k"),
    grid_format<Q4_K_Q5_K<4>>(TensorType::q4_k, "q4_k"), grid_format<Q4_K_Q5_K<5>>(TensorType::q5_k, "q5_k"),
    grid_format<Q6_K>(TensorType::q6_k, "q6_k"),         grid_format<IQ4_XS>(TensorType::iq4_xs, "iq4_xs"),
};

}  // namespace

std::span<const Format> super_block_formats() { return kSuperBlockFormats; }

}  // namespace weft
