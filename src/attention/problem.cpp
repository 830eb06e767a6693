#include "attention/problem.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/ascii.h"
#include "base/error.h"

namespace weft::attention {
namespace {

constexpr ErrorKind kInvalid = ErrorKind::invalid_input;
constexpr uint64_t kMaxElements = uint64_t{1} << 48U;
constexpr std::array<std::string_view, 4> kAxisNames = {"batch size", "number of heads", "sequence length",
                                                        "head size"};
constexpr auto kAttributes =
    std::to_array<std::string_view>({"is_causal", "scale", "softcap", "softmax_precision", "qk_matmul_output_mode",
                                     "q_num_heads", "kv_num_heads", "left_window_size", "right_window_size", "opset"});

size_t index_of(std::string_view name, std::span<const std::string_view> names, std::string_view kind) {
  std::string known;
  for (size_t i = 0; i < names.size(); ++i) {
    if (lower_case(names[i]) == lower_case(name)) return i;
    known.append(i > 0 ? ", " : "").append(names[i]);
  }
  fail(kInvalid, "Attention has no {} '{}'; it has {}", kind, name, known);
}

Type type_named(std::string_view dtype, Slot slot) {
  const std::string lower = lower_case(dtype);
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == lower || kTypes[i].onnx_name == lower) return static_cast<Type>(i);
  }
  fail(kInvalid, "{} has the dtype '{}', which Attention does not take", kSlotNames[slot], dtype);
}

void check_size(Slot slot, std::span<const uint64_t> shape) {
  // Zeros are left out, so that an empty tensor cannot hide axes whose product overflows.
  uint64_t count = 1;
  for (const uint64_t length : shape) {
    if (length > kMaxPositions || length > kMaxElements / count) {
      fail(kInvalid, "{} is too large: an axis may have 2^28 elements and a tensor 2^48", kSlotNames[slot]);
    }
    count *= std::max<uint64_t>(length, 1);
  }
}

// [batch, position, head x column] in memory.
View packed_view(Slot slot, Type type, Extents shape) {
  return {slot, type, shape, {shape[1] * shape[2] * shape[3], shape[3], shape[1] * shape[3], 1}};
}

class Checker {
 public:
  explicit Checker(const Call& call) {
    for (const auto& [name, tensor] : call.inputs) {
      const Slot slot = input_named(name);
      if (inputs_[slot]) fail(kInvalid, "{} is given twice", kSlotNames[slot]);
      check_size(slot, tensor.shape);
      inputs_[slot] = {type_named(tensor.dtype, slot), tensor.shape};
    }
    for (const auto& [name, value] : call.attributes) {
      attributes_[kAttributes[index_of(name, kAttributes, "attribute")]] = value;
    }
    opset_ = integer("opset", 25, {23, 25});
    read_operands();
    read_past();
    read_mask();
    read_lengths();
    read_attributes();
    if (call.outputs.empty()) fail(kInvalid, "no output is asked for");
    for (const std::string& name : call.outputs) {
      add_output(Slot(kInputs + index_of(name, std::span(kSlotNames).subspan(kInputs, kTensors - kInputs), "output")));
    }
  }

  const Problem& problem() const { return problem_; }

 private:
  struct Input {
    Type type;
    Shape shape;
  };

  double number(std::string_view name, double fallback) const {
    const auto found = attributes_.find(name);
    if (found == attributes_.end()) return fallback;
    if (!(std::abs(found->second) <= std::numeric_limits<float>::max())) {
      fail(kInvalid, "{} must be a finite 32-bit float, not {}", name, found->second);
    }
    return found->second;
  }

  int64_t integer(std::string_view name, int64_t fallback, std::pair<int64_t, int64_t> range) const {
    if (!attributes_.contains(name)) return fallback;
    const double value = attributes_.at(name);
    if (value != std::floor(value) || value < double(range.first) || value > double(range.second)) {
      fail(kInvalid, "{} must be a whole number from {} to {}, not {}", name, range.first, range.second, value);
    }
    return static_cast<int64_t>(value);
  }

  void require_opset(int64_t least, std::string_view feature) const {
    if (opset_ < least) fail(kInvalid, "{} needs opset {}, but opset is {}", feature, least, opset_);
  }

  void read_operand(Slot slot, std::string_view heads_attribute) {
    const std::string_view tensor = kSlotNames[slot];
    if (!inputs_[slot]) fail(kInvalid, "the input {} is missing", tensor);
    const auto& [type, shape] = *inputs_[slot];
    const size_t rank = inputs_[kQ]->shape.size();
    if (rank != 3 && rank != 4) fail(kInvalid, "Q has rank {}, but must have rank 3 or 4", rank);
    if (shape.size() != rank) fail(kInvalid, "{} has rank {}, but must have Q's rank, {}", tensor, shape.size(), rank);
    if (!is_float(type)) fail(kInvalid, "{} has the dtype {}, but must be f32, f16, bf16 or f64", tensor, name(type));
    const auto heads = static_cast<uint64_t>(integer(heads_attribute, 0, {1, kMaxPositions}));
    problem_.packed = rank == 3;
    if (rank == 4) {
      if (heads > 0 && heads != shape[1]) {
        fail(kInvalid, "{} has {} heads, but {} is {}", tensor, shape[1], heads_attribute, heads);
      }
      problem_.views[slot] = View::dense(slot, type, {shape[0], shape[1], shape[2], shape[3]});
      return;
    }
    if (heads == 0) fail(kInvalid, "{} has rank 3, which needs the attribute {}", tensor, heads_attribute);
    if (shape[2] % heads != 0) {
      fail(kInvalid, "{}'s hidden size, {}, must be a multiple of {}, {}", tensor, shape[2], heads_attribute, heads);
    }
    const Extents extents = {shape[0], heads, shape[1], shape[2] / heads};
    check_size(slot, extents);
    problem_.views[slot] = packed_view(slot, type, extents);
  }

  void require_same(Slot slot, Slot other, std::initializer_list<Axis> axes) const {
    for (const Axis axis : axes) {
      if (problem_[slot].shape[axis] == problem_[other].shape[axis]) continue;
      fail(kInvalid, "{}'s {}, {}, must equal {}'s, {}", kSlotNames[slot], kAxisNames[axis], problem_[slot].shape[axis],
           kSlotNames[other], problem_[other].shape[axis]);
    }
  }

  void require_same_type(Slot slot, Slot other) const {
    if (problem_[slot].type == problem_[other].type) return;
    fail(kInvalid, "{}'s dtype, {}, must equal {}'s, {}", kSlotNames[slot], name(problem_[slot].type),
         kSlotNames[other], name(problem_[other].type));
  }

  void read_operands() {
    read_operand(kQ, "q_num_heads");
    read_operand(kK, "kv_num_heads");
    read_operand(kV, "kv_num_heads");
    require_same_type(kK, kQ);
    require_same(kK, kQ, {kBatch, kColumn});
    require_same(kV, kK, {kBatch, kHead, kPosition});
    if (problem_.heads() > 0 && (problem_.kv_heads() == 0 || problem_.heads() % problem_.kv_heads() != 0)) {
      fail(kInvalid, "Q's number of heads, {}, must be a multiple of K's, {}", problem_.heads(), problem_.kv_heads());
    }
  }

  void read_past() {
    if (inputs_[kPastKey].has_value() != inputs_[kPastValue].has_value()) {
      fail(kInvalid, "past_key and past_value must be given together");
    }
    if (!inputs_[kPastKey]) return;
    for (const auto& [past, current] : {std::pair(kPastKey, kK), std::pair(kPastValue, kV)}) {
      const auto& [type, shape] = *inputs_[past];
      if (shape.size() != 4) fail(kInvalid, "{} has rank {}, but must have rank 4", kSlotNames[past], shape.size());
      problem_.views[past] = View::dense(past, type, {shape[0], shape[1], shape[2], shape[3]});
      require_same_type(past, current);
      require_same(past, current, {kBatch, kHead, kColumn});
    }
    require_same(kPastValue, kPastKey, {kPosition});
    if (problem_.keys() > kMaxPositions) fail(kInvalid, "past_key and K together may have 2^28 positions");
    problem_.position = static_cast<int64_t>(problem_.past_keys());
  }

  void read_mask() {
    if (!inputs_[kMask]) return;
    const auto& [type, shape] = *inputs_[kMask];
    if (shape.size() > 4) fail(kInvalid, "attn_mask has rank {}, but may have at most rank 4", shape.size());
    Extents extents = {1, 1, 1, 1};
    std::ranges::copy(shape, extents.end() - shape.size());
    View& mask = problem_.views[kMask].emplace(View::dense(kMask, type, extents));
    for (const Axis axis : {kBatch, kHead, kPosition}) {
      if (extents[axis] == 1 || extents[axis] == problem_[kQ].shape[axis]) continue;
      fail(kInvalid, "attn_mask does not broadcast: its {}, {}, must be 1 or Q's, {}", kAxisNames[axis], extents[axis],
           problem_[kQ].shape[axis]);
    }
    const uint64_t keys = problem_.keys();
    // From opset 24, a last axis of one is short like any other.
    if (shape.empty() || (extents[kColumn] == 1 && (opset_ == 23 || keys == 0))) {
      mask.shape[kColumn] = keys;
      mask.strides[kColumn] = 0;
    }
    if (mask.shape[kColumn] > keys) {
      fail(kInvalid, "attn_mask's last axis, {}, must not exceed the number of keys, {}", extents[kColumn], keys);
    }
    if (mask.shape[kColumn] < keys) require_opset(24, "an attn_mask shorter than the keys");
  }

  void read_lengths() {
    if (!inputs_[kLengths]) return;
    require_opset(24, "nonpad_kv_seqlen");
    const auto& [type, shape] = *inputs_[kLengths];
    if (type != Type::i64) fail(kInvalid, "nonpad_kv_seqlen has the dtype {}, but must be i64", name(type));
    if (shape != Shape{problem_.batches()}) {
      fail(kInvalid, "nonpad_kv_seqlen must have the shape [{}], a length for each batch", problem_.batches());
    }
    if (inputs_[kPastKey]) fail(kInvalid, "nonpad_kv_seqlen cannot be given with past_key and past_value");
    problem_.views[kLengths] = View::dense(kLengths, type, {shape[0], 1, 1, 1});
    problem_.position = -static_cast<int64_t>(problem_.queries());
  }

  int64_t window(std::string_view name) const {
    if (attributes_.contains(name)) require_opset(25, name);
    const double size = std::min(number(name, -1), 2.0 * kMaxPositions);
    if (size < -1 || size != std::floor(size)) fail(kInvalid, "{} must be -1 or a whole number, not {}", name, size);
    return size < 0 ? 2 * kMaxPositions : static_cast<int64_t>(size);
  }

  void read_attributes() {
    const auto head_size = static_cast<double>(std::max<uint64_t>(problem_[kQ].shape[kColumn], 1));
    problem_.scale = number("scale", 1 / std::sqrt(head_size));
    problem_.softcap = number("softcap", 0);
    if (problem_.softcap < 0) fail(kInvalid, "softcap must be 0 or more, not {}", problem_.softcap);
    problem_.left = window("left_window_size");
    problem_.right = window("right_window_size");
    if (integer("is_causal", 0, {0, 1}) == 1) problem_.right = 0;
    problem_.score_stage = static_cast<uint32_t>(integer("qk_matmul_output_mode", 0, {0, 3}));

    const double code = number("softmax_precision", 11);
    if (code != 1 && code != 10 && code != 11 && code != 16) {
      fail(kInvalid, "softmax_precision must be 1 (f32), 10 (f16), 11 (f64) or 16 (bf16), not {}", code);
    }
    const Type precision = code == 1 ? Type::f32 : code == 10 ? Type::f16 : code == 11 ? Type::f64 : Type::bf16;
    if (bytes_of(precision) < bytes_of(problem_[kQ].type)) problem_.narrow_softmax = precision;
  }

  void add_output(Slot slot) {
    const bool present = slot == kPresentKey || slot == kPresentValue;
    if (present && inputs_[kLengths]) fail(kInvalid, "{} cannot be asked for with nonpad_kv_seqlen", kSlotNames[slot]);
    const View& like = problem_[slot == kPresentKey ? kK : slot == kPresentValue ? kV : kQ];
    Extents shape = like.shape;
    if (slot == kY) shape[kColumn] = problem_[kV].shape[kColumn];
    if (slot != kY) shape[present ? kPosition : kColumn] = problem_.keys();
    check_size(slot, shape);
    problem_.views[slot] = (slot == kY && problem_.packed ? packed_view : View::dense)(slot, like.type, shape);
  }

  std::array<std::optional<Input>, kInputs> inputs_;
  std::map<std::string_view, double> attributes_;
  int64_t opset_ = 0;
  Problem problem_;
};

// `first` and `count` are in Q's terms. Keys and values follow unless they are shared by the whole slice.
Problem slice(Problem problem, Axis axis, uint64_t first, uint64_t count) {
  const uint64_t group = axis == kHead ? problem.group() : 1;
  for (size_t slot = 0; slot < kTensors; ++slot) {
    std::optional<View>& view = problem.views[slot];
    if (!view || view->shape[axis] == 1) continue;
    if (slot == kQ || slot == kMask || slot == kY || slot == kScoreOutput) {
      view = view->slice(axis, first, count);
    } else if (axis != kPosition) {
      view = view->slice(axis, first / group, count / group);
    }
  }
  if (axis == kPosition) problem.position += static_cast<int64_t>(first);
  return problem;
}

}  // namespace

Shape Problem::output_shape(Slot output) const {
  const auto [batch, head, row, column] = (*this)[output].shape;
  return output == kY && packed ? Shape{batch, row, head * column} : Shape{batch, head, row, column};
}

Problem check_call(const Call& call) { return Checker(call).problem(); }

Slot input_named(std::string_view name) { return Slot(index_of(name, std::span(kSlotNames).first(kInputs), "input")); }

std::vector<Problem> split_problem(const Problem& problem, const std::function<bool(const Problem&)>& fits) {
  std::vector<Problem> parts, pending = {problem};
  while (!pending.empty()) {
    const Problem part = pending.back();
    pending.pop_back();
    const Axis axis = part.batches() > 1 ? kBatch : part.heads() > 1 ? kHead : kPosition;
    const uint64_t length = part[kQ].shape[axis];
    if (length == 1 || fits(part)) {
      parts.push_back(part);
      continue;
    }
    const uint64_t half = axis == kHead && part.kv_heads() > 1 ? part.kv_heads() / 2 * part.group() : length / 2;
    pending.push_back(slice(part, axis, half, length - half));
    pending.push_back(slice(part, axis, 0, half));
  }
  return parts;
}

}  // namespace weft::attention
