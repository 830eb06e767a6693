#include "engine/stop_strings.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace weft {
namespace {

// Each token is compared with all of them.
constexpr size_t kMostStops = 64;
constexpr size_t kLongestStopBytes = 1024;

}  // namespace

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
  const auto too_long = [](const std::string& stop) { return stop.size() > kLongestStopBytes; };
  if (stops_.size() > kMostStops || std::ranges::any_of(stops_, too_long)) {
    fail(ErrorKind::invalid_input, "stop takes at most {} strings of at most {} bytes", kMostStops, kLongestStopBytes);
  }
}

std::string StopStrings::push(std::string_view text) {
  if (found_) return {};
  held_ += text;
  size_t end = std::string::npos;
  for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
  if (end != std::string::npos) {
    found_ = true;
    return std::exchange(held_, {}).substr(0, end);
  }
  const auto starts_a_stop = [&](std::string_view rest) {
    return std::ranges::any_of(stops_, [&](const std::string& stop) { return stop.starts_with(rest); });
  };
  for (end = 0; end < held_.size() && !starts_a_stop(std::string_view(held_).substr(end));) ++end;
  std::string clear = held_.substr(0, end);
  held_.erase(0, end);
  return clear;
}

std::string StopStrings::finish() { return std::exchange(held_, {}); }

}  // namespace weft
