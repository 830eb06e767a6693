#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

#include "cpu/memory.h"

namespace weft::cpu {

// A share of a parallel loop.
struct Range {
  size_t begin;
  size_t end;
  size_t thread;  // below ThreadPool::threads()
};

// Runs loops on several threads, the caller's among them. A loop ends when its work is done, whether or not each thread
// has woken, so a busy machine slows it only in proportion. (Highway's pool waits for every thread.)
class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);  // 0 for one a core
  ~ThreadPool();

  size_t threads() const { return workers_.size() + 1; }

  // Covers [0, count) with calls to `body(Range)`, of at least `grain` items where there are that many. `body` must not
  // throw.
  template <class Body>
  void run(size_t count, size_t grain, const Body& body) {
    const size_t shares = std::min(count / std::max<size_t>(grain, 1), threads() * kSharesPerThread);
    if (shares <= 1 || workers_.empty()) return body(Range{0, count, 0});
    run({count, shares, &body, [](const void* erased, Range range) { (*static_cast<const Body*>(erased))(range); }});
  }

 private:
  static constexpr size_t kSharesPerThread = 8;
  static constexpr int32_t kStop = -1;

  struct Loop {
    uint64_t count;
    uint64_t shares;
    const void* body;
    void (*call)(const void* body, Range range);
  };

  void run(const Loop& loop);
  void run_unclaimed(size_t thread);
  void run_share(const Loop& loop, uint64_t share, size_t thread);
  void serve(size_t thread);
  void stop();

  std::vector<std::thread> workers_;
  alignas(kCacheLineBytes) Loop loop_{};
  std::atomic<int32_t> unclaimed_ = 0;  // shares, or kStop
  alignas(kCacheLineBytes) std::atomic<int32_t> unfinished_ = 0;
};

}  // namespace weft::cpu
