#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "webgpu/device.h"

namespace weft::gpu {

using Constant = std::variant<bool, uint32_t, float>;
using Constants = std::map<std::string_view, Constant>;

// A kernel as fragments of kernels/*.wgsl and the constants they are specialised for. Fragments are WGSL plus three
// directives, each at the start of a statement:
//
//   @import(fragment)       adds that fragment, once
//   @if(NAME) statement     keeps the statement if the constant is true; also @if(!NAME)
//   @unroll(i, COUNT) {...} repeats the block with a constant i, which keeps arrays in registers on every compiler
//
// Buffers are declared without attributes and numbered in order of appearance. Kernels must not rely on workgroup
// memory starting as zero: wgpu-native does not clear it.
struct Shader {
  std::vector<std::string_view> fragments;
  Constants constants;

  auto operator<=>(const Shader&) const = default;
};

struct ComposedShader {
  std::string wgsl;
  std::vector<std::string> binding_names;
  std::vector<Binding::Access> layout;
};

ComposedShader compose(const Shader& shader);

// The text of kernels/NAME.wgsl, embedded by the build.
std::string_view fragment_source(std::string_view name);

}  // namespace weft::gpu
