#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "validate/subject.h"

namespace weft::validate {

// The server's end of web/validate: a page that fetches commands and posts their results. It is served on loopback,
// under a path that only whoever is given `url` knows.
class Page {
 public:
  Page();
  ~Page();

  const std::string& url() const;

  // Serves the files under `folder`, which ends in a slash unless it is empty, in place of those that were there.
  void serve(const std::string& folder, Files files);

  // Waits for the page to carry out a command, and throws what it reports. `tick` is called meanwhile, and may throw.
  std::string call(std::string command, const std::function<void()>& tick);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::validate
