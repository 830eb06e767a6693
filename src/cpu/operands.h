#pragma once

#include <cstddef>

#include "cpu/memory.h"
#include "cpu/thread_pool.h"
#include "formats/format.h"

namespace weft::cpu {

// A simple pass over fewer values than this is quicker than handing them to another thread.
inline constexpr size_t kLeastShareValues = 1 << 13;

// A view of f32 values with one row a token.
struct Activations {
  float* data;
  size_t rows;
  size_t width;

  float* row(size_t index) const { return data + index * width; }
  size_t size() const { return rows * width; }
};

// A view of weights with one row an output.
struct Matrix {
  const Format* format;
  const std::byte* data;
  size_t outputs;
  size_t inputs;
  bool packed = false;  // laid out as in packing.h, not as in a file

  size_t row_bytes() const { return static_cast<size_t>(format->bytes(inputs)); }
};

// What kernels work with. Nothing in `scratch` outlasts a kernel.
struct Workspace {
  ThreadPool pool;
  Buffer scratch;
};

}  // namespace weft::cpu
