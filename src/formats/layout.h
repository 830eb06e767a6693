#pragma once

#include <algorithm>
#include <cstring>

#include "base/half.h"
#include "formats/families.h"

// A quantized type is a struct with kValues, kBytes, kGrid and
//
//   static void link(auto& bits, Block& block)
//
// which says where each bit of the unpacked block is stored. Packing and unpacking both follow it.
namespace weft {

inline constexpr std::array<int8_t, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};

// `count` stored bytes from `byte` on each hold, at bit `shift`, some bits of one value.
struct Run {
  size_t byte;
  size_t count;
  uint32_t shift = 0;
};

template <bool kPacks>
class Linker {
 public:
  using Stored = std::conditional_t<kPacks, uint8_t, const uint8_t>;

  explicit Linker(Stored* stored) : stored_(stored) {}

  // kWidth bits of each value, from its bit kFirstBit up.
  template <uint32_t kWidth, uint32_t kFirstBit = 0>
  void run(Run run, void* unpacked) const {
    constexpr uint32_t kMask = (1U << kWidth) - 1;
    auto* __restrict values = static_cast<uint8_t*>(unpacked);
    Stored* __restrict bytes = stored_ + run.byte;
    for (size_t i = 0; i < run.count; ++i) {
      if constexpr (kPacks) {
        bytes[i] |= (values[i] >> kFirstBit & kMask) << run.shift;
      } else {
        values[i] = (kFirstBit > 0 ? values[i] : 0) | (bytes[i] >> run.shift & kMask) << kFirstBit;
      }
    }
  }

  // The same bits of `count` values: kRun values fill the lowest bits of kRun bytes, the next kRun the bits above them,
  // and so on. Low bits are linked before high ones.
  template <uint32_t kWidth, size_t kRun, uint32_t kFirstBit = 0>
  void plane(size_t byte, size_t count, void* unpacked) const {
    constexpr size_t kFields = 8 / kWidth;
    for (size_t i = 0; i < count / kRun; ++i) {
      run<kWidth, kFirstBit>({byte + i / kFields * kRun, kRun, static_cast<uint32_t>(i % kFields * kWidth)},
                             static_cast<uint8_t*>(unpacked) + i * kRun);
    }
  }

  void half(size_t byte, uint16_t& value) const { run<8>({byte, 2}, &value); }

 private:
  Stored* stored_;
};

// Rounds to nearest, with scales that span each group's values.
void encode_nearest(const Grid& grid, std::span<const float> values, Block& block);

// Types may store something else than Block holds. Each of these undoes itself or is given the opposite sign.
template <class Type>
void convert(Block& block, int sign) {
  if constexpr (requires { Type::kScaleBias; }) {
    for (int8_t& scale : block.group_scales) scale = static_cast<int8_t>(scale + sign * Type::kScaleBias);
  }
  if constexpr (Type::kGrid.code_bits == 8) {
    for (size_t i = 0; i < Type::kValues; ++i) block.codes[i] ^= 0x80U;  // stored as signed bytes
  }
  if constexpr (Type::kGrid.max_group_offset == 1) block.offset ^= 0x8000U;  // stored as what is added
}

template <class Type>
void unpack_block(const std::byte* stored, Block& block) {
  block.offset = 0;
  block.group_scales.fill(1);
  block.group_offsets.fill(1);
  const Linker<false> bits(reinterpret_cast<const uint8_t*>(stored));
  Type::link(bits, block);
  convert<Type>(block, -1);
}

template <class Type>
void pack_block(const Block& given, std::byte* stored) {
  Block block = given;
  convert<Type>(block, 1);
  std::memset(stored, 0, Type::kBytes);
  const Linker<true> bits(reinterpret_cast<uint8_t*>(stored));
  Type::link(bits, block);
}

template <class Type>
void decode_blocks(std::span<const std::byte> blocks, std::span<float> values) {
  constexpr const Grid& kGrid = Type::kGrid;
  for (size_t index = 0; index < values.size() / Type::kValues; ++index) {
    Block block;
    unpack_block<Type>(&blocks[index * Type::kBytes], block);
    float* out = &values[index * Type::kValues];
    for (size_t group = 0; group < Type::kValues / kGrid.group_values; ++group) {
      const float step = f16_to_f32(block.scale) * static_cast<float>(block.group_scales[group]);
      const float offset = f16_to_f32(block.offset) * static_cast<float>(block.group_offsets[group]);
      for (size_t i = group * kGrid.group_values; i < (group + 1) * kGrid.group_values; ++i) {
        const float scaled = step * static_cast<float>(kGrid.level(block.codes[i]));
        out[i] = kGrid.has_offsets() ? scaled - offset : scaled;
      }
    }
  }
}

template <class Type>
void encode_blocks(std::span<const float> values, std::span<std::byte> blocks) {
  Block block{};
  for (size_t index = 0; index < values.size() / Type::kValues; ++index) {
    encode_nearest(Type::kGrid, values.subspan(index * Type::kValues, Type::kValues), block);
    pack_block<Type>(block, &blocks[index * Type::kBytes]);
  }
}

template <class Type>
constexpr Format grid_format(TensorType type, std::string_view name) {
  return {type,
          name,
          Type::kValues,
          Type::kBytes,
          decode_blocks<Type>,
          encode_blocks<Type>,
          &Type::kGrid,
          unpack_block<Type>,
          pack_block<Type>};
}

}  // namespace weft
