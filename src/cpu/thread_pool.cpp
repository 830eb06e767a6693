#include "cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <system_error>

#include "base/error.h"

#ifndef __EMSCRIPTEN__
#include <hwy/contrib/thread_pool/thread_pool.h>
#endif

namespace weft::cpu {
namespace {

// Longer than the gaps between a step's loops, since waking a thread costs as much as a small product.
constexpr std::chrono::microseconds kSpinTime{300};

size_t usable_threads([[maybe_unused]] size_t wanted) {
#ifdef __EMSCRIPTEN__
  return 1;
#else
  return wanted > 0 ? wanted : hwy::ThreadPool::MaxThreads() + 1;
#endif
}

void wait_for_change(const std::atomic<int32_t>& value, int32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (value.load(std::memory_order_relaxed) == old && std::chrono::steady_clock::now() < deadline) hwy::Pause();
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) {
  threads = usable_threads(threads);
  try {
    for (size_t thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::out_of_memory, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  unclaimed_ = kStop;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Loop& loop) {
  loop_ = loop;
  unfinished_.store(static_cast<int32_t>(loop.shares), std::memory_order_relaxed);
  // The caller keeps the first share, since a contest for it would cost as much as a small product.
  unclaimed_ = static_cast<int32_t>(loop.shares - 1);
  unclaimed_.notify_all();
  run_share(loop, 0, 0);
  run_unclaimed(0);
  while (const int32_t left = unfinished_) wait_for_change(unfinished_, left);
}

void ThreadPool::run_unclaimed(size_t thread) {
  for (int32_t left = unclaimed_; left > 0; left = unclaimed_) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    // The loop cannot end, and so `loop_` cannot change, before the share just claimed is finished.
    run_share(loop_, loop_.shares - static_cast<uint64_t>(left), thread);
  }
}

void ThreadPool::run_share(const Loop& loop, uint64_t share, size_t thread) {
  const auto start = [&](uint64_t index) { return static_cast<size_t>(loop.count * index / loop.shares); };
  loop.call(loop.body, {start(share), start(share + 1), thread});
  if (--unfinished_ == 0) unfinished_.notify_one();
}

void ThreadPool::serve(size_t thread) {
  while (unclaimed_ != kStop) {
    wait_for_change(unclaimed_, 0);
    run_unclaimed(thread);
  }
}

}  // namespace weft::cpu
