// A stretch of a panel is expanded to byte codes and f32 factors that stay in L1, and one kernel multiplies those.
#include "cpu/grid_product.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "cpu/grid_packing.h"
#include "formats/planes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/grid_product.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled for each target.
#include "cpu/int8_terms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kStretchUnits = 8;  // of 32 inputs
constexpr size_t kTileRows = 4;
constexpr size_t kPrefetchBytes = 4096;

// As DotQ4 rounds them. A term's `offset` is replaced by the int16 sums of its two halves.
using GridTerm = Term<DotQ4>;
using PanelFloats = Floats[kPanelVectors];

// weight = scale * code - offset, with unsigned codes and a scale and an offset for each half.
struct Unit {
  Bytes codes[8][kPanelVectors];
  PanelFloats scales[2];
  PanelFloats offsets[2];
};

template <uint32_t kBits>
HWY_INLINE Bytes plane_bytes(const uint8_t* plane, size_t stream) {
  constexpr hn::ScalableTag<uint16_t> kU16;
  const auto words = hn::BitCast(kU16, hn::LoadU(kU8, plane + stream * kBits / 8 * kPanelVectors * kVectorBytes));
  return hn::And(hn::BitCast(kU8, hn::ShiftRightSame(words, stream * kBits % 8)), hn::Set(kU8, (1U << kBits) - 1));
}

template <uint32_t kBits, bool kTable = false>
void expand_codes(const uint8_t* planes, Bytes table, Unit& unit) {
  constexpr uint32_t kLow = low_plane_bits(kBits);
  HWY_UNROLL(8)
  for (size_t stream = 0; stream < 8; ++stream) {
    for (size_t v = 0; v < kPanelVectors; ++v) {
      Bytes codes = plane_bytes<kLow>(planes + v * kVectorBytes, stream);
      if constexpr (kBits > kLow) {
        const Bytes high = plane_bytes<kBits - kLow>(planes + (kLow * kPanelVectors + v) * kVectorBytes, stream);
        codes = hn::Or(codes, hn::BitCast(kU8, hn::ShiftLeft<kLow>(hn::BitCast(kI16, high))));
      }
      unit.codes[stream][v] = kTable ? hn::TableLookupBytes(table, codes) : codes;
    }
  }
}

template <bool kFullBytes>
HWY_INLINE Ints add_dots(Bytes codes, Ints word, Ints sum) {
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3_DL
  // Without VNNI, the quick instruction saturates on codes of more than seven bits.
  if constexpr (!kFullBytes) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(kI16, codes, hn::BitCast(kI8, word));
    return pinned(hn::Add(sum, hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1))));
  }
#endif
  if constexpr (HWY_ARCH_ARM && !kFullBytes) {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, codes), hn::BitCast(kI8, word), sum);
  }
  return hn::SumOfMulQuadAccumulate(kI32, codes, hn::BitCast(kI8, word), sum);
}

// Adds each unit times its term, for rows whose terms are `stride` apart.
template <size_t kRows, size_t kParts, bool kFullBytes>
void add_units(std::span<const Unit> units, const GridTerm* terms, size_t stride, PanelFloats* sums) {
  for (const Unit& unit : units) {
    for (size_t part = 0; part < kParts; ++part) {
      Ints dots[kRows][kPanelVectors];
      for (auto& row : dots) std::ranges::fill(row, hn::Zero(kI32));
      HWY_UNROLL(8)
      for (size_t step = 0; step < 8 / kParts; ++step) {
        const size_t stream = part * 4 + step;
        for (size_t r = 0; r < kRows; ++r) {
          int32_t word = 0;
          std::memcpy(&word, terms[r * stride].values + 4 * stream, 4);
          for (size_t v = 0; v < kPanelVectors; ++v) {
            dots[r][v] = add_dots<kFullBytes>(unit.codes[stream][v], hn::Set(kI32, word), dots[r][v]);
          }
        }
      }
      for (size_t r = 0; r < kRows; ++r) {
        const GridTerm& term = terms[r * stride];
        const auto halves = std::bit_cast<std::array<int16_t, 2>>(term.offset);
        const Floats sum = splat(static_cast<float>(kParts == 2 ? halves[part] : halves[0] + halves[1]));
        for (size_t v = 0; v < kPanelVectors; ++v) {
          const Floats dot =
              hn::MulSub(hn::ConvertTo(kF32, dots[r][v]), unit.scales[part][v], hn::Mul(sum, unit.offsets[part][v]));
          sums[r][v] = hn::MulAdd(dot, splat(term.scale), sums[r][v]);
        }
      }
      HWY_FENCE;
    }
    ++terms;
  }
}

class GridMultiplier {
 public:
  GridMultiplier(const Product& product, Activations input, Workspace& workspace)
      : product_(product),
        layout_(*product.matrix.format),
        rows_(input.rows),
        units_(input.width / kGroupValues),
        stride_(units_ * kMostTermsPerGroup) {
    const Grid& grid = layout_.grid;
    constexpr std::array kExpanders = {expand_codes<2>, expand_codes<3>, expand_codes<4>, expand_codes<5>,
                                       expand_codes<6>};
    expand_codes_ = grid.table.empty() ? kExpanders.at(grid.code_bits - 2) : expand_codes<4, true>;
    if (!grid.table.empty())
      use<1, true>();
    else if (grid.group_values == 16)
      use<2, false>();
    else
      use<1, false>();
    std::ranges::transform(grid.table, table_.begin(), [](int8_t level) { return level + 128; });

    const uint64_t sum_bytes = uint64_t{rows_} * workspace.pool.threads() * sizeof(PanelFloats);
    workspace.scratch.reserve<std::byte>(sum_bytes + uint64_t{rows_} * (sizeof(size_t) + stride_ * sizeof(GridTerm)));
    sums_ = workspace.scratch.data<PanelFloats>();
    term_counts_ = reinterpret_cast<size_t*>(sums_ + rows_ * workspace.pool.threads());
    terms_ = reinterpret_cast<GridTerm*>(term_counts_ + rows_);
    workspace.pool.run(rows_, kLeastShareValues / input.width, [&](Range range) {
      for (size_t row = range.begin; row < range.end; ++row) round_row({input.row(row), input.width}, row);
    });
  }

  void write_panel(size_t panel, size_t thread) const {
    PanelFloats* sums = sums_ + thread * rows_;
    std::memset(sums, 0, rows_ * sizeof(PanelFloats));
    Unit stretch[kStretchUnits];
    for (size_t first = 0; first < units_; first += kStretchUnits) {
      const std::span units(stretch, std::min(kStretchUnits, units_ - first));
      for (size_t i = 0; i < units.size(); ++i) expand(panel * units_ + first + i, units[i]);
      size_t row = 0;
      for (; row + kTileRows <= rows_; row += kTileRows)
        add_tile_(units, terms_ + row * stride_ + first, stride_, sums + row);
      for (; row < rows_; ++row) add_row_(units, terms_ + row * stride_ + first, 0, sums + row);
      for (row = 0; row < rows_; ++row) {
        for (const GridTerm& term : std::span(terms_ + row * stride_, term_counts_[row]).subspan(units_)) {
          if (term.group - first < units.size()) add_row_(units.subspan(term.group - first, 1), &term, 0, sums + row);
        }
      }
    }
    const size_t outputs = product_.matrix.outputs;
    for (size_t row = 0; row < rows_; ++row) {
      float* to = product_.output + row * outputs + panel * kPanelOutputs;
      for_each_vector(std::min(kPanelOutputs, outputs - panel * kPanelOutputs),
                      [&](size_t i, auto n) { store(sums[row][i / kLanes], to + i, n); });
    }
  }

 private:
  template <size_t kParts, bool kFullBytes>
  void use() {
    add_tile_ = add_units<kTileRows, kParts, kFullBytes>;
    add_row_ = add_units<1, kParts, kFullBytes>;
  }

  void round_row(std::span<const float> values, size_t row) {
    term_counts_[row] = write_terms(values, terms_ + row * stride_);
    for (GridTerm& term : std::span(terms_ + row * stride_, term_counts_[row])) {
      const auto sum = [&](size_t first) {
        return std::accumulate(term.values + first, term.values + first + 16, int16_t{0});
      };
      term.offset = std::bit_cast<int32_t>(std::array{sum(0), sum(16)});
    }
  }

  // `index` counts the units of all panels.
  HWY_INLINE void expand(size_t index, Unit& unit) const {
    const Grid& grid = layout_.grid;
    const size_t inner = grid.grouped() ? index % kStretchUnits : 0;
    const size_t code_bytes = grid.code_bits * kPanelVectors * kVectorBytes;
    const auto* block = reinterpret_cast<const uint8_t*>(product_.matrix.data) +
                        (grid.grouped() ? index / kStretchUnits : index) * layout_.block_bytes;
    prefetch(block + inner * (layout_.block_bytes / kStretchUnits) + kPrefetchBytes, code_bytes + 2 * kCacheLineBytes);
    expand_codes_(block + inner * code_bytes, hn::LoadDup128(kU8, table_.data()), unit);

    const Floats zero_code = splat(static_cast<float>(grid.table.empty() ? grid.zero_code : 128));
    const size_t parts = grid.group_values == 16 ? 2 : 1;
    for (size_t part = 0; part < parts; ++part) {
      for (size_t v = 0; v < kPanelVectors; ++v) {
        const auto halves = [&](size_t at) {
          return load(reinterpret_cast<const hwy::float16_t*>(block + at) + v * kLanes);
        };
        const uint8_t* group = block + (inner * parts + part) * kPanelOutputs + v * kLanes;
        Floats scale = halves(layout_.scales_at);
        Floats offset = grid.has_offsets() ? halves(layout_.offsets_at) : splat(0);
        if (grid.grouped()) {
          scale = hn::Mul(scale, load(reinterpret_cast<const int8_t*>(group + layout_.group_scales_at)));
          if (grid.has_offsets()) offset = hn::Mul(offset, load(group + layout_.group_offsets_at));
        }
        unit.scales[part][v] = scale;
        unit.offsets[part][v] = hn::MulAdd(scale, zero_code, offset);
      }
    }
  }

  const Product& product_;
  GridLayout layout_;
  size_t rows_;
  size_t units_;   // of a row
  size_t stride_;  // terms from one row to the next
  alignas(16) std::array<uint8_t, 16> table_{};
  decltype(&expand_codes<4>) expand_codes_;
  decltype(&add_units<1, 1, false>) add_tile_, add_row_;
  PanelFloats* sums_;
  size_t* term_counts_;
  GridTerm* terms_;
};

void multiply_grid(const Product& product, Activations input, Workspace& workspace) {
  const GridMultiplier multiplier(product, input, workspace);
  const size_t grain = 8 * kLeastShareValues / kPanelOutputs / input.size();
  workspace.pool.run(divide_up(product.matrix.outputs, kPanelOutputs), grain, [&](Range range) {
    for (size_t panel = range.begin; panel < range.end; ++panel) multiplier.write_panel(panel, range.thread);
  });
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(multiply_grid);

void multiply_grid(const Product& product, Activations input, Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(multiply_grid)(product, input, workspace);
}

}  // namespace weft::cpu
#endif
