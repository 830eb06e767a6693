#include "cpu/int8_product.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/int8_product.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled for each target.
#include "cpu/int8_terms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// Measured on Zen 3.
constexpr size_t kTileRows = 5;
constexpr size_t kPrefetchBytes = 2048;
constexpr size_t kLeastShareMultiplies = 1 << 16;

constexpr size_t kPanelVectors = 2;
constexpr size_t kPanelOutputs = kPanelVectors * kLanes;
constexpr size_t kVectorBytes = 4 * kLanes;

using PanelSums = Floats[kPanelVectors];

// The rounded input.
struct TermRows {
  Term* terms;
  size_t* counts;
  size_t rows;
  size_t groups;

  size_t stride() const { return groups * kMostTermsPerGroup; }
  Term* row(size_t index) const { return terms + index * stride(); }
};

template <int kBits>
struct Kernel {
  static constexpr size_t kCodeBytes = kPanelOutputs * kGroupValues * kBits / 8;
  static constexpr size_t kGroupBytes = kCodeBytes + kPanelOutputs * sizeof(hwy::float16_t);

  // Adds one group of a panel times a term from each of `kRows` rows.
  template <size_t kRows>
  static HWY_INLINE void add_group(const uint8_t* group, const Term* terms, size_t stride, PanelSums* sums) {
    Ints dots[kRows][kPanelVectors];
    for (size_t r = 0; r < kRows; ++r) std::ranges::fill(dots[r], Dot<kBits>::start(terms[r * stride].offset));

    HWY_UNROLL(8)
    for (size_t step = 0; step < 8; ++step) {
      // A byte of 4-bit codes holds inputs i and i + 16.
      const size_t vector = kBits == 4 ? step / 2 : step;
      const size_t first_input = kBits == 4 ? 4 * vector + 16 * (step % 2) : 4 * vector;
      Codes codes[kPanelVectors];
      for (size_t v = 0; v < kPanelVectors; ++v) {
        Codes stored = hn::LoadU(kU8, group + (vector * kPanelVectors + v) * kVectorBytes);
        if (kBits == 4) stored = step % 2 == 0 ? hn::And(stored, hn::Set(kU8, 15)) : hn::ShiftRight<4>(stored);
        codes[v] = Dot<kBits>::prepare(stored);
      }
      for (size_t r = 0; r < kRows; ++r) {
        int32_t quad = 0;
        std::memcpy(&quad, terms[r * stride].values + first_input, sizeof quad);
        const Bytes values = hn::BitCast(kI8, hn::Set(kI32, quad));
        for (size_t v = 0; v < kPanelVectors; ++v) dots[r][v] = Dot<kBits>::add(codes[v], values, dots[r][v]);
      }
    }

    for (size_t v = 0; v < kPanelVectors; ++v) {
      const Floats scales = load(reinterpret_cast<const hwy::float16_t*>(group + kCodeBytes) + v * kLanes);
      for (size_t r = 0; r < kRows; ++r) {
        const Floats dot = hn::ConvertTo(kF32, Dot<kBits>::finish(dots[r][v]));
        sums[r][v] = hn::MulAdd(dot, hn::Mul(scales, splat(terms[r * stride].scale)), sums[r][v]);
      }
    }
  }

  // Out of line, so that the sums stay in memory and leave the registers to the dots.
  template <size_t kRows>
  static HWY_NOINLINE void sum_tile(const uint8_t* panel, const TermRows& input, size_t first_row, PanelSums* sums) {
    const Term* terms = input.row(first_row);
    const size_t groups = input.groups;
    const size_t stride = input.stride();
    for (size_t r = 0; r < kRows; ++r) std::ranges::fill(sums[r], splat(0));
    for (size_t g = 0; g < groups; ++g) {
      const uint8_t* group = panel + g * kGroupBytes;
      if (first_row == 0) prefetch(group + kPrefetchBytes, kGroupBytes);
      add_group<kRows>(group, terms + g, stride, sums);
      HWY_FENCE;
    }
    for (size_t r = 0; r < kRows; ++r) {
      for (const Term& term : std::span(terms + r * stride, input.counts[first_row + r]).subspan(groups)) {
        add_group<1>(panel + term.group * kGroupBytes, &term, 0, sums + r);
      }
    }
  }

  static void write_panel(const Product& product, size_t index, const TermRows& input) {
    const auto* panel = reinterpret_cast<const uint8_t*>(product.matrix.data) + index * input.groups * kGroupBytes;
    const size_t outputs = product.matrix.outputs;
    const size_t first_output = index * kPanelOutputs;
    for_each_tile<kTileRows>(input.rows, [&]<size_t kRows>(size_t first_row) {
      PanelSums sums[kRows];
      sum_tile<kRows>(panel, input, first_row, sums);
      for (size_t r = 0; r < kRows; ++r) {
        float* to = product.output + (first_row + r) * outputs + first_output;
        for_each_vector(std::min(kPanelOutputs, outputs - first_output),
                        [&](size_t i, auto n) { store(sums[r][i / kLanes], to + i, n); });
      }
    });
  }
};

TermRows round_to_terms(Activations input, Workspace& workspace) {
  TermRows rounded{.rows = input.rows, .groups = input.width / kGroupValues};
  workspace.scratch.reserve<std::byte>(uint64_t{input.rows} * (sizeof(size_t) + rounded.stride() * sizeof(Term)));
  rounded.counts = workspace.scratch.data<size_t>();
  rounded.terms = reinterpret_cast<Term*>(rounded.counts + input.rows);
  workspace.pool.run(input.rows, kLeastShareValues / input.width, [&](Range range) {
    for (size_t row = range.begin; row < range.end; ++row) {
      rounded.counts[row] = write_terms({input.row(row), input.width}, rounded.row(row));
    }
  });
  return rounded;
}

size_t panels_of(const Product& product) { return divide_up(product.matrix.outputs, kPanelOutputs); }

void multiply_int8(std::span<const Product> products, Activations input, Workspace& workspace) {
  const TermRows rounded = round_to_terms(input, workspace);
  size_t panels = 0;
  for (const Product& product : products) panels += panels_of(product);
  workspace.pool.run(panels, kLeastShareMultiplies / kPanelOutputs / input.size(), [&](Range range) {
    size_t first = 0;
    for (const Product& product : products) {
      const auto write =
          product.matrix.format->type == TensorType::q4_0 ? Kernel<4>::write_panel : Kernel<8>::write_panel;
      const size_t end = first + panels_of(product);
      for (size_t panel = std::max(first, range.begin); panel < std::min(end, range.end); ++panel) {
        write(product, panel - first, rounded);
      }
      first = end;
    }
  });
}

size_t panel_outputs() { return kPanelOutputs; }

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(panel_outputs);
HWY_EXPORT(multiply_int8);

size_t panel_outputs() { return HWY_DYNAMIC_DISPATCH(panel_outputs)(); }

void multiply_int8(std::span<const Product> products, Activations input, Workspace& workspace) {
  if (!products.empty()) HWY_DYNAMIC_DISPATCH(multiply_int8)(products, input, workspace);
}

}  // namespace weft::cpu
#endif
