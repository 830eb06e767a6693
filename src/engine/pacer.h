#pragma once

#include <cstdint>

namespace weft {

// Decides how far to run ahead of the tokens read back. Too few steps in flight leave the device idle while a read
// travels; too many are wasted after a stop token and delay the next request. Until it has seen a read, it allows one.
class Pacer {
 public:
  // A read arrived `seconds` after it was requested, when `steps` steps, its own included, were unread.
  void observe(uint32_t steps, double seconds);

  uint32_t steps_in_flight() const;
  // Fewer while a first token is awaited, since encoding steps takes time too: only enough to cover its journey.
  uint32_t steps_in_flight_at_start() const;
  uint32_t steps_per_read() const;

 private:
  uint32_t steps_to_cover(double seconds) const;

  double step_seconds_ = 0;
  double latency_seconds_ = 0;
};

}  // namespace weft
