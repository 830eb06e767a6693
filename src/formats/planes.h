#pragma once

#include <array>
#include <bit>
#include <cstdint>

// How the back ends hold 32 codes so that shifts and masks give four at a time. The codes are eight streams, each a
// word of four. A plane of B bits of them is B words, in which stream s has bits s * B % 8 and up of each byte of word
// s * B / 8. Codes of 3, 5 or 6 bits are a low plane and a high one.
namespace weft {

using Streams = std::array<uint32_t, 8>;

constexpr uint32_t low_plane_bits(uint32_t code_bits) { return std::bit_floor(code_bits); }
constexpr uint32_t plane_mask(uint32_t bits) { return ((1U << bits) - 1) * 0x01010101U; }

// Adds the plane of `bits` bits from `first_bit` up to `words`.
constexpr void add_plane(const Streams& streams, uint32_t first_bit, uint32_t bits, uint32_t* words) {
  for (uint32_t s = 0; s < 8; ++s)
    words[s * bits / 8] |= (streams[s] >> first_bit & plane_mask(bits)) << (s * bits % 8);
}

// The opposite.
constexpr void add_streams(const uint32_t* words, uint32_t first_bit, uint32_t bits, Streams& streams) {
  for (uint32_t s = 0; s < 8; ++s)
    streams[s] |= (words[s * bits / 8] >> (s * bits % 8) & plane_mask(bits)) << first_bit;
}

}  // namespace weft
