#include "webgpu/repack.h"

#include <bit>
#include <cstring>

#include "formats/planes.h"

namespace weft::gpu {
namespace {

using Quad = WeightLayout::Quad;
using Blocks = std::array<Block, 4>;

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void store(std::byte* to, const T& value) {
  std::memcpy(to, &value, sizeof(T));
}

// The plane of kBits bits, from `first_bit` up, of each piece of the blocks. Bytes are made signed.
template <uint32_t kBits>
void write_plane(const Blocks& blocks, uint32_t octets, uint32_t first_bit, std::byte* to) {
  for (size_t octet = 0; octet < octets; ++octet) {
    Streams streams;
    for (size_t s = 0; s < 8; ++s) {
      streams[s] = load<uint32_t>(&blocks[s / 2].codes[octet * 8 + s % 2 * 4]) ^ (kBits == 8 ? 0x80808080U : 0);
    }
    std::array<uint32_t, kBits> words{};
    add_plane(streams, first_bit, kBits, words.data());
    store(to + octet * sizeof(words), words);
  }
}

// By number of bits.
constexpr std::array kPlaneWriters = {write_plane<1>, write_plane<2>, write_plane<4>, write_plane<8>};

// The commonest type skips unpacking, which would double its load time in a browser.
void repack_q4_0(Quad quad) {
  constexpr uint32_t kLow = 0x0f0f0f0f;
  constexpr size_t kBlockBytes = 18;
  for (size_t index = 0; index < quad.octets / 4; ++index) {
    std::array<std::array<uint32_t, 4>, 4> pieces;
    for (size_t r = 0; r < 4; ++r) {
      const std::byte* block = quad.rows[r] + index * kBlockBytes;
      const auto in = load<std::array<uint32_t, 4>>(block + 2);
      pieces[0][r] = (in[0] & kLow) | (in[1] & kLow) << 4;
      pieces[1][r] = (in[2] & kLow) | (in[3] & kLow) << 4;
      pieces[2][r] = (in[0] >> 4 & kLow) | (in[1] & ~kLow);
      pieces[3][r] = (in[2] >> 4 & kLow) | (in[3] & ~kLow);
      store(quad.scales + (index * 4 + r) * 2, load<uint16_t>(block));
    }
    store(quad.codes + index * sizeof(pieces), pieces);
  }
}

}  // namespace

WeightLayout::WeightLayout(TensorType type) : format_(format_of(type)), low_bits_(8 * format_.block_bytes) {
  if (!format_.grid) return;
  const Grid& grid = *format_.grid;
  low_bits_ = low_plane_bits(grid.code_bits);
  high_bits_ = grid.code_bits - low_bits_;
  group_words_ = !grid.grouped() ? 0 : grid.max_group_offset > 15 ? 2 : 1;
  groups_at_ = grid.has_offsets() ? 4 : 2;
  high_at_ = groups_at_ + format_.block_values / grid.group_values * group_words_;
  record_words_ = high_at_ + format_.block_values / 8 * high_bits_;
}

Shader WeightLayout::decoder() const {
  const TensorType type = format_.type;
  if (!format_.grid) {
    return {{"weights_float"},
            {{"F32", type == TensorType::f32},
             {"F16", type == TensorType::f16},
             {"BF16", type == TensorType::bf16},
             {"OFFSETS", false}}};
  }
  const Grid& grid = *format_.grid;
  return {{"weights_grid"},
          {{"LOW_BITS", low_bits_},
           {"LOW_2", low_bits_ == 2},
           {"LOW_4", low_bits_ == 4},
           {"LOW_8", low_bits_ == 8},
           {"HIGH", high_bits_ > 0},
           {"HIGH_BITS", high_bits_},
           {"HIGH_AT", high_at_},
           {"TABLE", !grid.table.empty()},
           {"BYTE_ZERO", static_cast<uint32_t>(grid.zero_code % 128)},
           {"OFFSETS", grid.has_offsets()},
           {"GROUPED", grid.grouped()},
           {"GROUP_OCTETS", grid.group_values / 8},
           {"GROUP_WORDS", group_words_},
           {"GROUPS_AT", groups_at_},
           {"UNIT_GROUPS", 32 / grid.group_values},
           {"BLOCK_OCTETS", format_.block_values / 8},
           {"RECORD_PAIRS", record_words_ / 2}}};
}

std::vector<uint32_t> WeightLayout::table() const {
  std::vector<uint32_t> words;
  if (!format_.grid) return words;
  for (const int8_t level : format_.grid->table) words.insert(words.end(), {static_cast<uint8_t>(level), 0});
  return words;
}

void WeightLayout::write_record(const Blocks& blocks, std::byte* record) const {
  const Grid& grid = *format_.grid;
  for (size_t r = 0; r < 4; ++r) {
    const Block& block = blocks[r];
    store(record + 2 * r, block.scale);
    if (grid.has_offsets()) store(record + 8 + 2 * r, block.offset);
    std::byte* group = record + size_t{4} * groups_at_ + r;
    for (size_t g = 0; group < record + size_t{4} * high_at_; ++g, group += size_t{4} * group_words_) {
      const bool shares_byte = grid.has_offsets() && group_words_ == 1;
      group[0] = static_cast<std::byte>(block.group_scales[g] | (shares_byte ? block.group_offsets[g] << 4 : 0));
      if (group_words_ == 2) group[4] = std::byte{block.group_offsets[g]};
    }
  }
  if (high_bits_ > 0) {
    kPlaneWriters[std::countr_zero(high_bits_)](blocks, format_.block_values / 8, low_bits_,
                                                record + size_t{4} * high_at_);
  }
}

void WeightLayout::repack(const Quad& quad) const {
  if (format_.type == TensorType::q4_0) return repack_q4_0(quad);
  if (!format_.grid) {
    const size_t stride = size_t{quad.octets} * low_bits_;
    for (size_t r = 0; r < 4; ++r) {
      std::memcpy(quad.codes + r * stride, quad.rows[r], quad.row_bytes);
      std::memset(quad.codes + r * stride + quad.row_bytes, 0, stride - quad.row_bytes);
    }
    return;
  }
  const uint32_t octets = format_.block_values / 8;
  Blocks blocks;
  for (size_t index = 0; index < quad.octets / octets; ++index) {
    for (size_t r = 0; r < 4; ++r) format_.unpack(quad.rows[r] + index * format_.block_bytes, blocks[r]);
    kPlaneWriters[std::countr_zero(low_bits_)](blocks, octets, 0, quad.codes + index * octets * low_bits_ * 4);
    write_record(blocks, quad.scales + index * record_words_ * 4);
  }
}

}  // namespace weft::gpu
