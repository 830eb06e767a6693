#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <coroutine>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <utility>

#include "base/byte_source.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace weft {

// "kind: message" of the Error that `action` throws, or nothing.
std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(name(error.kind())) + ": " + error.what();
  }
  return {};
}

#define EXPECT_FAILS(statement, text) EXPECT_THAT(error_of([&] { statement; }), testing::HasSubstr(text))

inline std::shared_ptr<const ByteSource> source_of(std::string_view bytes) {
  return memory_source(std::as_bytes(std::span(bytes)));
}

inline std::string contents_of(const ByteSource& source) { return read_text(source, "a source").get(); }

// A test with a folder of its own.
class ScratchFolder : public testing::Test {
 protected:
  ScratchFolder() { create_directories(folder); }
  ~ScratchFolder() override { remove_all(folder); }

  void save(const std::string& name, std::string_view bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
  }
  std::string load(const std::string& name) const { return contents_of(*map_file(folder / name)); }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("weft-test-" + std::to_string(std::random_device()()));
};

// Like a file in a browser: it cannot be mapped, and every read suspends.
class SuspendingSource final : public ByteSource {
 public:
  explicit SuspendingSource(std::string_view bytes) : bytes_(source_of(bytes)) {}

  uint64_t size() const override { return bytes_->size(); }

  Task<> read(uint64_t offset, std::span<std::byte> out) const override {
    struct Pause : std::suspend_always {
      std::coroutine_handle<>& waiting;
      void await_suspend(std::coroutine_handle<> handle) const { waiting = handle; }
    };
    ++reads;
    co_await Pause{{}, waiting_};
    co_await bytes_->read(offset, out);
  }

  template <class T>
  T finish(Task<T> task) const {
    while (waiting_) std::exchange(waiting_, {}).resume();
    return std::move(task).get();
  }

  mutable int reads = 0;

 private:
  std::shared_ptr<const ByteSource> bytes_;
  mutable std::coroutine_handle<> waiting_;
};

// Overwrites a few of the first `within` bytes, favouring values that make counts and offsets extreme.
inline std::string corrupted(std::string bytes, size_t within, std::mt19937& random) {
  for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
    const size_t at = random() % within;
    const size_t length = std::min<size_t>(random() % 4 == 0 ? 8 : 1, bytes.size() - at);
    const std::string choices = {'\0', '\xff', '\x80', '9', static_cast<char>(random())};
    bytes.replace(at, length, length, choices[random() % choices.size()]);
  }
  return bytes;
}

}  // namespace weft
