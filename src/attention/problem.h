#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attention/view.h"

// ONNX's Attention operator, opsets 23 to 25. Names are ONNX's, in any letter case.
namespace weft::attention {

using Shape = std::vector<uint64_t>;

struct TensorInfo {
  std::string dtype;  // a name in kTypes
  Shape shape;
};

// One use of the operator, without its data.
struct Call {
  std::map<std::string, TensorInfo> inputs;
  std::map<std::string, double> attributes;
  std::vector<std::string> outputs = {"Y"};
};

// Keeps positions within the i32 of the kernels.
inline constexpr int64_t kMaxPositions = int64_t{1} << 28;

// A call that keeps the operator's rules, or a part of one.
struct Problem {
  std::array<std::optional<View>, kTensors> views;
  bool packed = false;               // Q, K, V and Y have rank 3
  int64_t position = 0;              // of the first query, plus the batch's length if it has one
  int64_t left = 2 * kMaxPositions;  // how far a query sees, causality included
  int64_t right = 2 * kMaxPositions;
  double scale = 1;
  double softcap = 0;
  uint32_t score_stage = 0;            // qk_matmul_output_mode
  std::optional<Type> narrow_softmax;  // a softmax_precision that is less than Q's

  bool has(Slot slot) const { return views[slot].has_value(); }
  const View& operator[](Slot slot) const { return views[slot].value(); }

  uint64_t batches() const { return (*this)[kQ].shape[kBatch]; }
  uint64_t heads() const { return (*this)[kQ].shape[kHead]; }
  uint64_t kv_heads() const { return (*this)[kK].shape[kHead]; }
  uint64_t group() const { return heads() / kv_heads(); }
  uint64_t queries() const { return (*this)[kQ].shape[kPosition]; }
  uint64_t past_keys() const { return has(kPastKey) ? (*this)[kPastKey].shape[kPosition] : 0; }
  uint64_t keys() const { return past_keys() + (*this)[kK].shape[kPosition]; }
  uint64_t unmasked_keys() const { return has(kMask) ? (*this)[kMask].shape[kColumn] : keys(); }
  bool wants(Slot output) const { return has(output) && (*this)[output].count() > 0; }

  std::optional<Slot> first_f64() const {
    for (const std::optional<View>& view : views) {
      if (view && view->type == Type::f64) return view->slot;
    }
    return std::nullopt;
  }

  // As ONNX gives it.
  Shape output_shape(Slot output) const;
};

// Throws `invalid_input` with the tensor or attribute and the rule that it breaks.
Problem check_call(const Call& call);

Slot input_named(std::string_view name);

// Halves the problem by batches, then heads, then queries, until each part fits or is a single row.
std::vector<Problem> split_problem(const Problem& problem, const std::function<bool(const Problem&)>& fits);

}  // namespace weft::attention
