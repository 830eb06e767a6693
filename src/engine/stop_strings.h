#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Cuts a stream of text before the first stop string, wherever the pieces happen to split it.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);

  // The text that is now known to come before any stop string.
  std::string push(std::string_view text);
  bool found() const { return found_; }
  // What was held back because a stop string might have started there.
  std::string finish();

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool found_ = false;
};

}  // namespace weft
