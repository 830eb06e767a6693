#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "webgpu/device.h"

namespace weft::gpu {

// Owns a device buffer.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Device& device, uint64_t size_bytes)
      : device_(&device), id_(device.create_buffer(size_bytes)), size_bytes_(size_bytes) {}
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(id_, other.id_);
    std::swap(size_bytes_, other.size_bytes_);
    return *this;
  }
  ~Buffer() {
    if (device_) device_->destroy(id_);
  }

  BufferId id() const { return id_; }
  uint64_t size_bytes() const { return size_bytes_; }
  Binding whole() const { return {id_, 0, size_bytes_}; }
  Binding part(uint64_t offset_bytes, uint64_t size_bytes) const { return {id_, offset_bytes, size_bytes}; }

  template <class T>
  void write(uint64_t offset_bytes, std::span<T> values) const {
    device_->write(id_, offset_bytes, std::as_bytes(values));
  }

 private:
  Device* device_ = nullptr;
  BufferId id_{};
  uint64_t size_bytes_ = 0;
};

}  // namespace weft::gpu
