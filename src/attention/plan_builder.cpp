#include "attention/plan_builder.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace weft::attention {
namespace {

// The most that WebGPU lets a device ask of a binding's offset.
constexpr uint64_t kAlignmentBytes = 256;
constexpr uint32_t kCopyThreads = 128;
constexpr uint32_t kCopyGridWidth = 32768;

uint64_t span_bytes(const View& view) { return view.count() > 0 ? view.end_byte() - view.first_byte() : 0; }

// As in attention_copy.wgsl.
uint32_t conversion(Type from, Type to) {
  if (from == to) return 0;
  if (to != Type::f32) return to == Type::f16 ? 1 : 2;
  return from <= Type::i64 ? 3 : 4;
}

}  // namespace

uint64_t window_limit(const gpu::Capabilities& device) {
  return std::min(device.binding_bytes, uint64_t{1} << 31U) - kAlignmentBytes;
}

bool is_aligned(const View& view, uint64_t unit_bytes) {
  const auto whole = [&](uint64_t elements) { return elements * bytes_of(view.type) % unit_bytes == 0; };
  return view.shape[kColumn] > 0 && view.strides[kColumn] == 1 && whole(view.shape[kColumn]) && whole(view.offset) &&
         whole(view.step(kBatch)) && whole(view.step(kHead)) && whole(view.step(kPosition));
}

Window PlanBuilder::window(const View& view) {
  if (view.count() == 0) return {scratch(kUnused, 32), 0};
  const uint64_t start = view.first_byte() / kAlignmentBytes * kAlignmentBytes;
  const uint64_t end = round_up(view.end_byte(), 4);
  if (view.slot >= kTensors) scratch(view.slot, end);
  return {{gpu::BufferId{view.slot}, start, end - start}, view.first_byte() - start};
}

gpu::Binding PlanBuilder::scratch(Slot slot, uint64_t size_bytes) {
  plan_.scratch_bytes[slot] = std::max(plan_.scratch_bytes[slot], size_bytes);
  return {gpu::BufferId{slot}, 0, size_bytes};
}

gpu::Binding PlanBuilder::uniform(std::span<const uint32_t> words) {
  const uint64_t start = plan_.uniforms.size() * 4;
  plan_.uniforms.insert(plan_.uniforms.end(), words.begin(), words.end());
  plan_.uniforms.resize((start + kAlignmentBytes) / 4);
  scratch(kUniforms, start + kAlignmentBytes);
  return {gpu::BufferId{kUniforms}, start, kAlignmentBytes};
}

void PlanBuilder::copy(const View& from, const View& to) {
  if (to.count() == 0) return;
  for (const Axis axis : {kBatch, kHead, kPosition}) {
    const uint64_t length = to.shape[axis];
    if (length == 1 || std::max(span_bytes(from), span_bytes(to)) <= limit_) continue;
    const uint64_t half = length / 2;
    copy(from.slice(axis, 0, half), to.slice(axis, 0, half));
    return copy(from.slice(axis, half, length - half), to.slice(axis, half, length - half));
  }
  copy_part(from, to);
}

void PlanBuilder::copy_part(const View& from, const View& to) {
  const bool wide = from.type == to.type && from.shape == to.shape && is_aligned(from, 16) && is_aligned(to, 16);
  const uint64_t row_bytes = to.shape[kColumn] * bytes_of(to.type);
  // A row that starts within a word may reach into one more.
  const uint64_t row_jobs = wide ? row_bytes / 16 : divide_up(row_bytes, 4) + !is_aligned(to, 4);
  const Window source = window(from), destination = window(to);

  std::vector<uint32_t> words;
  const auto put = [&](auto... values) { (words.push_back(static_cast<uint32_t>(values)), ...); };
  const auto unit_bytes = [&](const View& view) { return wide ? 16 : bytes_of(view.type); };
  put(to.shape[kBatch], to.shape[kHead], to.shape[kPosition], row_jobs);
  for (const View& view : {from, to}) {
    for (size_t axis = 0; axis < 4; ++axis) put(view.step(axis) * bytes_of(view.type) / unit_bytes(view));
  }
  put(source.first_byte / unit_bytes(from), destination.first_byte / unit_bytes(to));
  put(from.shape[kColumn], to.shape[kColumn], bytes_of(from.type), bytes_of(to.type), conversion(from.type, to.type));

  const auto groups = static_cast<uint32_t>(divide_up(to.count() / to.shape[kColumn] * row_jobs, kCopyThreads));
  add({{"copy"},
       {{"attention_copy"}, {{"THREADS", kCopyThreads}, {"WIDE", wide}}},
       {{"copy", uniform(words)}, {"source", source.binding}, {"destination", destination.binding}},
       {std::min(groups, kCopyGridWidth), divide_up(groups, kCopyGridWidth), 1}});
}

}  // namespace weft::attention
