#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::attention {

enum class Type : uint8_t { f32, f16, bf16, f64, boolean, i8, i16, i32, i64, u8, u16, u32, u64 };

struct TypeInfo {
  std::string_view name;       // as safetensors spells it, in lower case
  std::string_view onnx_name;  // also accepted
  uint32_t bytes;
};

inline constexpr auto kTypes = std::to_array<TypeInfo>({{"f32", "float32", 4},
                                                        {"f16", "float16", 2},
                                                        {"bf16", "bfloat16", 2},
                                                        {"f64", "float64", 8},
                                                        {"bool", "bool", 1},
                                                        {"i8", "int8", 1},
                                                        {"i16", "int16", 2},
                                                        {"i32", "int32", 4},
                                                        {"i64", "int64", 8},
                                                        {"u8", "uint8", 1},
                                                        {"u16", "uint16", 2},
                                                        {"u32", "uint32", 4},
                                                        {"u64", "uint64", 8}});

constexpr std::string_view name(Type type) { return kTypes[static_cast<size_t>(type)].name; }
constexpr uint32_t bytes_of(Type type) { return kTypes[static_cast<size_t>(type)].bytes; }
constexpr bool is_float(Type type) { return type <= Type::f64; }

// The operator's inputs and outputs in ONNX's order, then the scratch buffers of a plan.
enum Slot : uint8_t {
  kQ,
  kK,
  kV,
  kMask,
  kPastKey,
  kPastValue,
  kLengths,
  kY,
  kPresentKey,
  kPresentValue,
  kScoreOutput,
  kStagedQ,
  kStagedK,
  kStagedV,
  kStagedMask,
  kStagedY,
  kScores,
  kPartials,
  kUniforms,
  kUnused,
};

inline constexpr size_t kInputs = kY;
inline constexpr size_t kTensors = kStagedQ;
inline constexpr auto kSlotNames = std::to_array<std::string_view>({"Q",
                                                                    "K",
                                                                    "V",
                                                                    "attn_mask",
                                                                    "past_key",
                                                                    "past_value",
                                                                    "nonpad_kv_seqlen",
                                                                    "Y",
                                                                    "present_key",
                                                                    "present_value",
                                                                    "qk_matmul_output",
                                                                    "staged_Q",
                                                                    "staged_K",
                                                                    "staged_V",
                                                                    "staged_mask",
                                                                    "staged_Y",
                                                                    "scores",
                                                                    "partials",
                                                                    "uniforms",
                                                                    "unused"});

enum Axis : uint8_t { kBatch, kHead, kPosition, kColumn };
using Extents = std::array<uint64_t, 4>;

// Elements of a slot's buffer, as [batch, head, position, column]. An axis of length one broadcasts.
struct View {
  Slot slot;
  Type type;
  Extents shape;
  Extents strides;
  uint64_t offset = 0;

  static View dense(Slot slot, Type type, Extents shape) {
    return {slot, type, shape, {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1}};
  }

  uint64_t count() const { return shape[0] * shape[1] * shape[2] * shape[3]; }
  uint64_t size_bytes() const { return count() * bytes_of(type); }
  uint64_t step(size_t axis) const { return shape[axis] > 1 ? strides[axis] : 0; }

  uint64_t row_byte(uint64_t batch, uint64_t head, uint64_t position) const {
    return (offset + batch * step(kBatch) + head * step(kHead) + position * step(kPosition)) * bytes_of(type);
  }
  uint64_t first_byte() const { return row_byte(0, 0, 0); }
  // Of a view that is not empty.
  uint64_t end_byte() const {
    return row_byte(shape[0] - 1, shape[1] - 1, shape[2] - 1) + ((shape[3] - 1) * step(kColumn) + 1) * bytes_of(type);
  }

  View slice(Axis axis, uint64_t first, uint64_t length) const {
    View part = *this;
    part.offset += first * strides[axis];
    part.shape[axis] = length;
    return part;
  }

  bool operator==(const View&) const = default;
};

}  // namespace weft::attention
