#include "engine/pacer.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

// Firefox polls for results every 100 ms. A longer wait is the device at work.
constexpr double kLongestLatencySeconds = 0.15;
// Enough queued work to outlast a frame in which a page's thread is busy.
constexpr double kShortestQueueSeconds = 0.02;
// A browser's clock is coarse enough to report no time at all.
constexpr double kShortestReadSeconds = 1e-4;
constexpr double kMostSteps = 512;
constexpr uint32_t kReadsInFlight = 4;

}  // namespace

void Pacer::observe(uint32_t steps, double seconds) {
  seconds = std::max(seconds, kShortestReadSeconds);
  // Pauses only ever make a sample too long, so a shorter one is believed at once and a longer one by degrees.
  step_seconds_ = step_seconds_ == 0 ? seconds / steps : std::min(seconds / steps, step_seconds_ * 1.25);
  // Behind a long queue a read shows only that the latency is no more than its wait.
  latency_seconds_ = std::min(seconds, steps <= 2 ? kLongestLatencySeconds : latency_seconds_);
}

uint32_t Pacer::steps_to_cover(double seconds) const {
  if (step_seconds_ == 0) return 1;
  return static_cast<uint32_t>(std::min(1 + std::ceil(seconds / step_seconds_), kMostSteps));
}

// While the device still idles, steps seem to take latency / steps, so twice the latency doubles the number in flight.
uint32_t Pacer::steps_in_flight() const {
  return steps_to_cover(std::max(2 * latency_seconds_, kShortestQueueSeconds));
}

uint32_t Pacer::steps_in_flight_at_start() const { return steps_to_cover(latency_seconds_); }

uint32_t Pacer::steps_per_read() const { return std::max(steps_in_flight() / kReadsInFlight, 1U); }

}  // namespace weft
