// SHA-256 as in FIPS 180-4. WebAssembly has no OpenSSL, and WebCrypto cannot hash a file in parts.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/formatted.h"
#include "files/digest.h"

namespace weft {
namespace {

using Words = std::array<uint32_t, 8>;
constexpr size_t kBlockBytes = 64;

// The first 32 bits after the point, of a root of each of the first primes.
template <size_t kCount>
std::array<uint32_t, kCount> root_fractions(double (*root)(double)) {
  std::array<uint32_t, kCount> fractions{};
  for (uint32_t number = 2, found = 0; found < kCount; ++number) {
    uint32_t divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor == number) fractions[found++] = static_cast<uint32_t>(std::fmod(root(number), 1) * 0x1p32);
  }
  return fractions;
}

void compress(Words& hash, const std::byte* block) {
  using std::rotr;
  static const std::array round_constants = root_fractions<64>(std::cbrt);
  std::array<uint32_t, 64> w;
  std::memcpy(w.data(), block, kBlockBytes);
  for (size_t t = 0; t < 16; ++t) w[t] = __builtin_bswap32(w[t]);
  for (size_t t = 16; t < 64; ++t) {
    w[t] = w[t - 16] + w[t - 7] + (rotr(w[t - 15], 7) ^ rotr(w[t - 15], 18) ^ (w[t - 15] >> 3)) +
           (rotr(w[t - 2], 17) ^ rotr(w[t - 2], 19) ^ (w[t - 2] >> 10));
  }
  auto [a, b, c, d, e, f, g, h] = hash;
#pragma unroll 8
  for (size_t t = 0; t < 64; ++t) {
    const uint32_t t1 = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + round_constants[t] + w[t];
    const uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
  }
  std::ranges::transform(hash, Words{a, b, c, d, e, f, g, h}, hash.begin(), std::plus());
}

}  // namespace

struct Digest::State {
  Words hash = root_fractions<8>(std::sqrt);
  std::array<std::byte, kBlockBytes> block{};
  uint64_t total_bytes = 0;
};

Digest::Digest(Algorithm algorithm) : state_(new State, [](State* state) { delete state; }) {
  if (algorithm != Algorithm::sha256) fail(ErrorKind::unsupported, "WebAssembly has only SHA-256");
}

Digest& Digest::add(std::span<const std::byte> bytes) {
  auto& [hash, block, total_bytes] = *state_;
  while (!bytes.empty()) {
    const auto filled = static_cast<size_t>(total_bytes % kBlockBytes);
    const size_t count = std::min(bytes.size(), kBlockBytes - filled);
    if (count < kBlockBytes) std::memcpy(&block[filled], bytes.data(), count);
    if (filled + count == kBlockBytes) compress(hash, count < kBlockBytes ? block.data() : bytes.data());
    total_bytes += count;
    bytes = bytes.subspan(count);
  }
  return *this;
}

std::string Digest::hex() {
  const uint64_t bits = __builtin_bswap64(8 * state_->total_bytes);
  add("\x80");
  while (state_->total_bytes % kBlockBytes != kBlockBytes - sizeof bits) add(std::string_view("", 1));
  add(std::as_bytes(std::span(&bits, 1)));
  std::string digits;
  for (const uint32_t word : state_->hash) digits += formatted("{:08x}", word);
  return digits;
}

}  // namespace weft
