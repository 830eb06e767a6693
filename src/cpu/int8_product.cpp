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

// Measured on Zen 3, where one core reads four distant streams 30% faster than it reads one.
constexpr size_t kTileRows = 5;
constexpr size_t kStreams = 4;
constexpr size_t kPrefetchBytes = 1024;
constexpr size_t kLeastShareMultiplies = 1 << 16;

using PanelSums = Floats[kPanelVectors];

// Evenly spaced panels that are read side by side.
struct Panels {
  size_t first;
  size_t count;
  size_t spacing;
};

// The products of one input with matrices of `Dot`'s type.
template <class Dot>
class Multiplier {
 public:
  template <class Input>
  static void run(std::span<const Product> products, Input input, Workspace& workspace) {
    size_t panels = 0;
    for (const Product& product : products) panels += panels_of(product);
    if (panels == 0) return;

    const Multiplier multiplier(input, workspace);
    // Few rows wait for memory, which likes long streams.
    const size_t grain = std::max(kLeastShareMultiplies / kPanelOutputs / (input.rows * input.width),
                                  input.rows < kTileRows ? panels / (2 * workspace.pool.threads()) : 1);
    workspace.pool.run(panels, grain, [&](Range range) {
      size_t first = 0;
      for (const Product& product : products) {
        const size_t end = first + panels_of(product);
        multiplier.write(product, std::clamp(range.begin, first, end) - first,
                         std::clamp(range.end, first, end) - first);
        first = end;
      }
    });
  }

 private:
  static constexpr size_t kCodeBytes = Dot::kCodeVectors * kPanelVectors * kVectorBytes;
  static constexpr size_t kGroupBytes = kCodeBytes + kPanelOutputs * sizeof(hwy::float16_t);

  // Turns the input into terms.
  template <class Input>
  Multiplier(Input input, Workspace& workspace)
      : rows_(input.rows),
        groups_(input.width / kGroupValues),
        stride_(groups_ * (std::is_same_v<Input, Activations> ? kMostTermsPerGroup : 1)) {
    workspace.scratch.reserve<std::byte>(uint64_t{rows_} * (sizeof(size_t) + stride_ * sizeof(Term<Dot>)));
    term_counts_ = workspace.scratch.data<size_t>();
    terms_ = reinterpret_cast<Term<Dot>*>(term_counts_ + rows_);
    workspace.pool.run(rows_, kLeastShareValues / input.width, [&](Range range) {
      for (size_t row = range.begin; row < range.end; ++row) {
        term_counts_[row] = write_row(input, row, terms_ + row * stride_);
      }
    });
  }

  static size_t write_row(Activations input, size_t row, Term<Dot>* terms) {
    return write_terms({input.row(row), input.width}, terms);
  }

  static size_t write_row(Int8Groups input, size_t row, Term<Dot>* terms) {
    const size_t groups = input.width / kGroupValues;
    for (size_t g = 0; g < groups; ++g) {
      const Ints sum = put_codes<Dot>(input.codes + (row * groups + g) * kGroupValues, terms[g].values);
      terms[g].scale = input.scales[row * groups + g];
      terms[g].offset = Dot::offset_for(hn::ReduceSum(kI32, sum));
    }
    return groups;
  }

  static size_t panels_of(const Product& product) {
    return product.matrix.format->type == Dot::kType ? divide_up(product.matrix.outputs, kPanelOutputs) : 0;
  }

  // Adds one group of a panel times a term from each of `kRows` rows.
  template <size_t kRows>
  static HWY_INLINE void add_group(const uint8_t* group, const Term<Dot>* terms, size_t stride, PanelSums* sums) {
    Ints dots[kRows][kPanelVectors];
    for (size_t r = 0; r < kRows; ++r) std::ranges::fill(dots[r], hn::Set(kI32, terms[r * stride].offset));

    HWY_UNROLL(16)
    for (size_t step = 0; step < Dot::kSteps; ++step) {
      const uint8_t* stored = group + Dot::code_vector(step) * kPanelVectors * kVectorBytes;
      Bytes codes[kPanelVectors];
      for (size_t v = 0; v < kPanelVectors; ++v)
        codes[v] = Dot::unpack(hn::LoadU(kU8, stored + v * kVectorBytes), step);
      for (size_t r = 0; r < kRows; ++r) {
        int32_t word = 0;
        std::memcpy(&word, reinterpret_cast<const char*>(terms[r * stride].values) + 4 * Dot::word(step), 4);
        for (size_t v = 0; v < kPanelVectors; ++v)
          dots[r][v] = Dot::add(codes[v], hn::Set(kI32, word), dots[r][v], step);
      }
    }

    for (size_t v = 0; v < kPanelVectors; ++v) {
      const Floats scales = load(reinterpret_cast<const hwy::float16_t*>(group + kCodeBytes) + v * kLanes);
      for (size_t r = 0; r < kRows; ++r) {
        const Floats dot = hn::ConvertTo(kF32, Dot::finish(dots[r][v]));
        sums[r][v] = hn::MulAdd(dot, hn::Mul(scales, splat(terms[r * stride].scale)), sums[r][v]);
      }
    }
  }

  // Fills `sums`, [panels, kRows]. Out of line, so that they stay in memory and leave the registers to the dots.
  template <size_t kRows>
  HWY_NOINLINE void sum_tile(const Matrix& matrix, Panels panels, size_t first_row, PanelSums* sums) const {
    // Local copies, which the fence does not reload. A full tile always has one panel.
    const size_t count = kRows == kTileRows ? 1 : panels.count;
    const size_t groups = groups_;
    const size_t stride = stride_;
    const size_t spacing_bytes = panels.spacing * groups * kGroupBytes;
    const Term<Dot>* terms = terms_ + first_row * stride;
    const uint8_t* weights = reinterpret_cast<const uint8_t*>(matrix.data) + panels.first * groups * kGroupBytes;
    const auto group_of = [=](size_t panel, size_t g) { return weights + panel * spacing_bytes + g * kGroupBytes; };

    for (size_t i = 0; i < count * kRows; ++i) std::ranges::fill(sums[i], splat(0));
    for (size_t g = 0; g < groups; ++g) {
      for (size_t p = 0; p < count; ++p) {
        if (first_row == 0) prefetch(group_of(p, g) + kPrefetchBytes, kGroupBytes);
        add_group<kRows>(group_of(p, g), terms + g, stride, sums + p * kRows);
        HWY_FENCE;
      }
    }
    for (size_t r = 0; r < kRows; ++r) {
      for (const Term<Dot>& term : std::span(terms + r * stride, term_counts_[first_row + r]).subspan(groups)) {
        for (size_t p = 0; p < count; ++p) add_group<1>(group_of(p, term.group), &term, 0, sums + p * kRows + r);
      }
    }
  }

  template <size_t kRows>
  void write_tile(const Product& product, Panels panels, size_t first_row) const {
    PanelSums sums[kStreams * kRows];
    sum_tile<kRows>(product.matrix, panels, first_row, sums);
    const size_t outputs = product.matrix.outputs;
    for (size_t p = 0; p < panels.count; ++p) {
      const size_t first_output = (panels.first + p * panels.spacing) * kPanelOutputs;
      for (size_t r = 0; r < kRows; ++r) {
        float* to = product.output + (first_row + r) * outputs + first_output;
        for_each_vector(std::min(kPanelOutputs, outputs - first_output),
                        [&](size_t i, auto n) { store(sums[p * kRows + r][i / kLanes], to + i, n); });
      }
    }
  }

  void write(const Product& product, size_t first_panel, size_t end_panel) const {
    const size_t spacing = divide_up(end_panel - first_panel, rows_ < kTileRows ? kStreams : 1);
    for (size_t first = first_panel; first < first_panel + spacing; ++first) {
      const Panels panels{first, divide_up(end_panel - first, spacing), spacing};
      for_each_tile<kTileRows>(rows_, [&]<size_t kRows>(size_t row) { write_tile<kRows>(product, panels, row); });
    }
  }

  size_t rows_;
  size_t groups_;
  size_t stride_;  // terms from one row to the next
  size_t* term_counts_;
  Term<Dot>* terms_;
};

void multiply_int8(std::span<const Product> products, Activations input, Workspace& workspace) {
  Multiplier<DotQ4>::run(products, input, workspace);
  Multiplier<DotQ8>::run(products, input, workspace);
}

void multiply_groups(const Product& product, Int8Groups input, Workspace& workspace) {
  Multiplier<DotQ4>::run({&product, 1}, input, workspace);
  Multiplier<DotBytes>::run({&product, 1}, input, workspace);
}

size_t panel_outputs() { return kPanelOutputs; }

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(panel_outputs);
HWY_EXPORT(multiply_int8);
HWY_EXPORT(multiply_groups);

size_t panel_outputs() { return HWY_DYNAMIC_DISPATCH(panel_outputs)(); }

void multiply_int8(std::span<const Product> products, Activations input, Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(multiply_int8)(products, input, workspace);
}

void multiply_groups(const Product& product, Int8Groups input, Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(multiply_groups)(product, input, workspace);
}

}  // namespace weft::cpu
#endif
