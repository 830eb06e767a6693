#pragma once

#include <emscripten/val.h>

#include <cstddef>
#include <span>
#include <utility>

#include "base/task.h"

// Tasks and promises, each awaited as the other. The far side is web/src/core.ts.
namespace weft::wasm {

using emscripten::val;

// What JavaScript does for this instance: `Host` in web/src/core.ts.
val host();

// A rejection is thrown as an Error of the same kind.
Task<val> awaited(val promise);

// A promise that settles as the task does.
val promised(Task<val> task);

// The coroutine as a function that returns a promise.
template <auto kCoroutine>
constexpr auto kPromising = []<class... Args>(Task<val> (*)(Args...)) {
  return +[](Args... arguments) { return promised(kCoroutine(std::move(arguments)...)); };
}(kCoroutine);

// A typed array over wasm memory. It is good only until that memory grows, so never across a suspension.
template <class T>
val view(std::span<T> values) {
  return val(emscripten::typed_memory_view(values.size(), values.data()));
}
val view(std::span<const std::byte> bytes);

// Copies a Uint8Array to the start of `out`, and returns the rest of `out`.
std::span<std::byte> copy_bytes(const val& bytes, std::span<std::byte> out);

// Offsets and sizes cross as doubles, which are exact up to 2^53.
inline double number(uint64_t value) { return static_cast<double>(value); }

}  // namespace weft::wasm
