#include "javascript.h"

#include <emscripten/bind.h>

#include <new>
#include <string>

#include "base/error.h"

namespace weft::wasm {
namespace {

struct PromiseAwaiter {
  val promise;
  std::coroutine_handle<> waiter;
  bool fulfilled = false;
  val outcome;

  static bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> handle) {
    waiter = handle;
    host().call<void>("resumeAfter", promise, reinterpret_cast<uintptr_t>(this));
  }
  val await_resume() const {
    if (fulfilled) return outcome;
    const auto kind = outcome["kind"].as<std::string>();
    const auto message = outcome["message"].as<std::string>();
    for (uint8_t i = 0; i <= static_cast<uint8_t>(ErrorKind::aborted); ++i) {
      if (name(ErrorKind{i}) == kind) throw Error(ErrorKind{i}, message);
    }
    throw std::runtime_error(message);
  }
};

void resume(uintptr_t address, bool fulfilled, val outcome) {
  auto& awaiter = *reinterpret_cast<PromiseAwaiter*>(address);  // NOLINT(performance-no-int-to-ptr)
  awaiter.fulfilled = fulfilled;
  awaiter.outcome = std::move(outcome);
  awaiter.waiter.resume();
}

// A coroutine that nobody awaits, and that frees itself.
struct Detached {
  struct promise_type {
    static Detached get_return_object() { return {}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

Detached settle(val call, Task<val> task) {
  const auto reject = [&](std::string_view kind, const char* message) {
    call.call<void>("reject", std::string(kind), std::string(message));
  };
  try {
    const val result = co_await task;
    call.call<void>("resolve", result);
  } catch (const Error& error) {
    reject(name(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    reject(name(ErrorKind::out_of_memory), "WebAssembly memory is full");
  } catch (const std::exception& error) {
    reject("internal", error.what());
  }
}

}  // namespace

val host() { return val::module_property("host"); }

Task<val> awaited(val promise) { co_return co_await PromiseAwaiter{.promise = std::move(promise)}; }

val promised(Task<val> task) {
  const val call = host().call<val>("beginCall");
  settle(call, std::move(task));
  return call["promise"];
}

val view(std::span<const std::byte> bytes) {
  return view(std::span(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
}

std::span<std::byte> copy_bytes(const val& bytes, std::span<std::byte> out) {
  const auto size = bytes["length"].as<size_t>();
  if (size > out.size()) throw std::logic_error("JavaScript returned more bytes than were asked for");
  view(std::span<const std::byte>(out)).call<void>("set", bytes);
  return out.subspan(size);
}

EMSCRIPTEN_BINDINGS(javascript) { emscripten::function("resume", &resume); }

}  // namespace weft::wasm
