#pragma once

#include <atomic>
#include <csignal>

namespace weft::cli {

// While it lives, the signal sets `caught` instead of ending the program. A second one still ends it.
class SignalTrap {
 public:
  explicit SignalTrap(int number) : number_(number) {
    caught = false;
    previous_ = std::signal(number, [](int received) {
      caught = true;
      std::signal(received, SIG_DFL);
    });
  }
  SignalTrap(const SignalTrap&) = delete;
  ~SignalTrap() { std::signal(number_, previous_); }

  static inline std::atomic<bool> caught;

 private:
  int number_;
  void (*previous_)(int);
};

}  // namespace weft::cli
