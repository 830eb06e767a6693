#pragma once

#include <coroutine>
#include <memory>
#include <utility>
#include <vector>

namespace weft {

// Lets coroutines on one thread take turns at something.
class Turn {
  struct End {
    void operator()(Turn* turn) const {
      turn->taken_ = false;
      for (const auto waiter : std::exchange(turn->waiters_, {})) waiter.resume();
    }
  };

  struct Ended : std::suspend_always {
    Turn* turn;
    void await_suspend(std::coroutine_handle<> waiter) const { turn->waiters_.push_back(waiter); }
  };

 public:
  // Ends the turn when dropped, and wakes all who wait, oldest first.
  using Hold = std::unique_ptr<Turn, End>;

  bool taken() const { return taken_; }
  // Await this while the turn is taken. An earlier waiter may have taken it again on waking.
  Ended ended() { return {{}, this}; }

  Hold take() {
    taken_ = true;
    return Hold(this);
  }

 private:
  std::vector<std::coroutine_handle<>> waiters_;
  bool taken_ = false;
};

}  // namespace weft
