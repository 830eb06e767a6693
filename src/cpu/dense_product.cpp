#include "cpu/dense_product.h"

#include <algorithm>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dense_product.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled for each target.
#include "cpu/dense_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kPageBytes = 4096;

// Measured on Zen 5.
constexpr size_t kBlockPanelBytes = 128 << 10;
constexpr size_t kLeastShareSteps = 256;

template <class Dot>
class alignas(kCacheLineBytes) DenseMultiplier {
 public:
  template <class Input>
  static void run(const DenseProduct& product, Workspace& workspace) {
    const DenseMultiplier multiplier(product);
    const bool small_weights = multiplier.panels_ * multiplier.groups_ * kGroupBytes <= kBlockBytes;
    if (small_weights && multiplier.tiles_ >= std::min(2 * workspace.pool.threads(), multiplier.panels_)) {
      return multiplier.share_rows<Input>(workspace);
    }
    multiplier.share_blocks<Input>(workspace);
  }

 private:
  using Sum = typename Dot::Sum;
  static constexpr bool kOffsets = std::is_same_v<Dot, DenseInt8>;
  static constexpr size_t kTallest = Dot::kTallest;
  static constexpr size_t kGroupBytes = Dot::kValues * sizeof(typename Dot::Weight) * kPanelOutputs;
  static constexpr size_t kSpanGroups = Dot::kSpan / Dot::kValues;
  static constexpr size_t kBlockBytes = Dot::kBlockPanels * kBlockPanelBytes;

  // Where a panel's sums belong.
  struct Place {
    size_t span;
    size_t tile;
    size_t panel;
  };

  explicit DenseMultiplier(const DenseProduct& product)
      : product_(product),
        tiles_(divide_up(product.input.rows, kTallest)),
        panels_(divide_up(product.weights.rows, kPanelOutputs)),
        groups_(product.width / Dot::kValues),
        spans_(divide_up(groups_, kSpanGroups)),
        offsets_at_(kernel_of(0).rows * groups_ * Dot::kSteps),
        tile_words_(offsets_at_ + (kOffsets ? round_up(spans_ * kTallest, kLanes) : 0)) {}

  size_t rows_of(size_t tile) const { return std::min(kTallest, product_.input.rows - tile * kTallest); }
  const DenseKernel& kernel_of(size_t tile) const {
    return *std::ranges::lower_bound(Dot::kKernels, rows_of(tile), {}, &DenseKernel::rows);
  }

  // Each thread reads all the weights, but nothing that another has written, and the threads meet only once.
  template <class Input>
  void share_rows(Workspace& workspace) const {
    const size_t threads = workspace.pool.threads();
    const size_t spacing = tile_words_ + kPageBytes / sizeof(int32_t);  // or prefetching would take a neighbour's lines
    auto* scratch = workspace.scratch.reserve<int32_t>((threads - 1) * spacing + tile_words_);
    const size_t least_tiles = divide_up(kLeastShareSteps, panels_ * groups_ * Dot::kSteps);
    const size_t grain = std::clamp(tiles_ / threads, least_tiles, 64 * least_tiles);
    workspace.pool.run(tiles_, grain, [this, scratch, spacing](Range tiles) {
      prefetch(this, sizeof(*this));  // it is in the caller's cache, and its lines would come one after another
      int32_t* words = scratch + tiles.thread * spacing;
      for (size_t tile = tiles.begin; tile < tiles.end; ++tile) {
        arrange<Input>(tile, words);
        write({tile, tile + 1}, {0, panels_}, words);
      }
    });
  }

  // Each thread reads all the input, and keeps a block of panels in L2 while the tiles pass by.
  template <class Input>
  void share_blocks(Workspace& workspace) const {
    auto* words = workspace.scratch.reserve<int32_t>(uint64_t{tiles_} * tile_words_);
    workspace.pool.run(tiles_, 4 * kLeastShareValues / (kTallest * product_.width), [&](Range tiles) {
      for (size_t tile = tiles.begin; tile < tiles.end; ++tile) arrange<Input>(tile, words + tile * tile_words_);
    });
    const size_t span_bytes = std::min(groups_, kSpanGroups) * kGroupBytes;
    const size_t block =
        tiles_ == 1 ? Dot::kBlockPanels : std::clamp<size_t>(kBlockBytes / span_bytes, 1, Dot::kBlockPanels);
    const size_t grain = divide_up(kLeastShareSteps, std::min(block, panels_) * groups_ * Dot::kSteps);
    workspace.pool.run(divide_up(panels_, block) * tiles_, grain, [&](Range jobs) {
      for (size_t job = jobs.begin; job < jobs.end; job = round_up(job + 1, tiles_)) {
        const size_t tile = job % tiles_;
        const size_t panel = job / tiles_ * block;
        write({tile, std::min(tiles_, tile + jobs.end - job)}, {panel, std::min(panels_, panel + block)},
              words + tile * tile_words_);
      }
    });
  }

  // Rows a power of two apart would evict each other from L1, so a tile's are interleaved. Surplus ones repeat the
  // last.
  template <class Input>
  void arrange(size_t tile, int32_t* words) const {
    const size_t height = kernel_of(tile).rows;
    for (size_t r = 0; r < height; ++r) {
      const size_t row = std::min(tile * kTallest + r, product_.input.rows - 1);
      const auto* from = reinterpret_cast<const Input*>(product_.input.data) + row * product_.width;
      int32_t* to = words + r * Dot::kSteps;
      for (size_t span = 0; span < spans_; ++span) {
        [[maybe_unused]] Ints sum = hn::Zero(kI32);
        const size_t groups = std::min(kSpanGroups, groups_ - span * kSpanGroups);
        for (size_t g = 0; g < groups; ++g, from += Dot::kValues, to += height * Dot::kSteps) {
          if constexpr (kOffsets) {
            sum = hn::Add(sum, Dot::put(from, to));
          } else {
            Dot::put(from, to);
          }
        }
        if (kOffsets) words[offsets_at_ + span * kTallest + r] = DotBytes::offset_for(hn::ReduceSum(kI32, sum));
      }
    }
  }

  // `arranged` holds these tiles.
  void write(Range tiles, Range panels, const int32_t* arranged) const {
    const size_t panel_bytes = groups_ * kGroupBytes;
    const auto* weights = reinterpret_cast<const uint8_t*>(product_.weights.data);
    Sum sums[kTallest * kPanelVectors];
    for (size_t span = 0; span < spans_; ++span) {
      const size_t group = span * kSpanGroups;
      for (size_t tile = tiles.begin; tile < tiles.end; ++tile) {
        const DenseKernel& kernel = kernel_of(tile);
        const int32_t* words = arranged + (tile - tiles.begin) * tile_words_;
        for (size_t panel = panels.begin; panel < panels.end; panel += kernel.panels) {
          const size_t count = std::min(kernel.panels, panels.end - panel);
          if (tiles.end - tiles.begin > 1) prefetch_output(tile, panel);
          kernel.sum({words + group * kernel.rows * Dot::kSteps, weights + panel * panel_bytes + group * kGroupBytes,
                      panel_bytes, count, std::min(kSpanGroups, groups_ - group)},
                     sums);
          for (size_t p = 0; p < count; ++p) {
            emit(sums + p * kernel.rows * kPanelVectors, words + offsets_at_, {span, tile, panel + p});
          }
        }
      }
    }
  }

  void prefetch_output(size_t tile, size_t panel) const {
    for (size_t row = tile * kTallest; row < tile * kTallest + rows_of(tile); ++row) {
      prefetch(product_.output + row * product_.weights.rows + panel * kPanelOutputs, kPanelOutputs * sizeof(float));
    }
  }

  HWY_INLINE void emit(const Sum* sums, const int32_t* offsets, Place place) const {
    const DenseProduct product = product_;  // a copy, which the stores cannot alias
    const size_t outputs = product.weights.rows;
    const size_t rows = rows_of(place.tile);
    for_each_vector(std::min(kPanelOutputs, outputs - place.panel * kPanelOutputs), [&](size_t i, auto n) {
      const size_t output = place.panel * kPanelOutputs + i;
      for (size_t r = 0; r < rows; ++r) {
        const size_t row = place.tile * kTallest + r;
        const Sum sum = sums[r * kPanelVectors + i / kLanes];
        Floats values;
        if constexpr (std::is_same_v<Sum, Ints>) {
          // The sum may have wrapped around, and the offset brings it back.
          const Ints exact = hn::Add(sum, hn::Set(kI32, kOffsets ? offsets[place.span * kTallest + r] : 0));
          if (int32_t* kept = product.integer_sums) {
            hn::StoreN(exact, kI32, kept + (place.span * product.input.rows + row) * outputs + output,
                       outputs - output);
          }
          values = hn::Mul(hn::ConvertTo(kF32, exact), splat(product.input.scales[row]));
          values = hn::Mul(values, load(product.weights.scales + output, n));
        } else {
          values = sum;
        }
        float* to = product.output + row * outputs + output;
        store(place.span == 0 ? values : hn::Add(values, load(to, n)), to, n);
      }
    });
  }

  DenseProduct product_;
  size_t tiles_;
  size_t panels_;
  size_t groups_;
  size_t spans_;
  size_t offsets_at_;  // in an arranged tile, where int8's offsets follow the words: [span][row]
  size_t tile_words_;
};

void multiply_dense(const DenseProduct& product, Workspace& workspace) {
  if (product.input.rows == 0) return;
  with_dense_dot(product.input.element, product.weights.element,
                 [&]<class Dot, class Input>() { DenseMultiplier<Dot>::template run<Input>(product, workspace); });
}

std::string_view dense_instructions(Element element) {
  return with_dense_dot(element, element, []<class Dot, class Input>() { return Dot::kName; });
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(multiply_dense);
HWY_EXPORT(dense_instructions);

void multiply_dense(const DenseProduct& product, Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(multiply_dense)(product, workspace);
}

std::string_view dense_instructions(Element element) { return HWY_DYNAMIC_DISPATCH(dense_instructions)(element); }

}  // namespace weft::cpu
#endif
