#pragma once

#include <cstdint>

namespace weft::precision {

// The numbers that NumPy's `default_rng(seed).standard_normal()` draws, to about 14 digits, so that seeded operands can
// be made again in Python: PCG64 started by a SeedSequence, then Marsaglia and Tsang's ziggurat.
class NormalNumbers {
 public:
  explicit NormalNumbers(uint32_t seed);
  double next();

 private:
  uint64_t next_bits();
  double next_uniform() { return static_cast<double>(next_bits() >> 11U) * 0x1p-53; }

  __uint128_t state_ = 0;
  __uint128_t increment_;
};

}  // namespace weft::precision
