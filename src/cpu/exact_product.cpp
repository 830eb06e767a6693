#include "cpu/exact_product.h"

#include <algorithm>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/exact_product.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled for each target.
#include "cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums fill 12 of AVX2's 16 registers, its inputs stay in L1, and a decoded panel stays in L2.
constexpr size_t kTileRows = 4;
constexpr size_t kTileOutputs = 3;
constexpr size_t kPanelOutputs = 16 * kTileOutputs;
constexpr size_t kPanelInputs = 1024;  // a multiple of every format's block

constexpr size_t kPrefetchBytes = 1024;

// Part of some evenly spaced rows of the matrix.
struct Panel {
  size_t first_output;
  size_t outputs;
  size_t spacing;
  size_t first_input;
  size_t inputs;
};

struct ExactProduct {
  const Matrix& matrix;
  Activations input;
  Activations output;

  const std::byte* stored(size_t output_index, size_t input_index) const {
    return matrix.data + output_index * matrix.row_bytes() + matrix.format->bytes(input_index);
  }

  template <size_t kRows, bool kFromMemory, class T>
  HWY_INLINE void add_tile(const Panel& tile, const T* weights, size_t stride, size_t first_row) const {
    const T* weight_rows[kTileOutputs];
    for (size_t o = 0; o < kTileOutputs; ++o) weight_rows[o] = weights + std::min(o, tile.outputs - 1) * stride;
    const float* inputs = input.row(first_row) + tile.first_input;

    constexpr size_t kPrefetchValues = kPrefetchBytes / sizeof(T);
    Floats sums[kRows][kTileOutputs];
    for (auto& row : sums) std::ranges::fill(row, splat(0));
    for_each_vector(tile.inputs, [&](size_t i, auto n) {
      Floats w[kTileOutputs];
      for (size_t o = 0; o < kTileOutputs; ++o) {
        if (kFromMemory) hwy::Prefetch(weight_rows[o] + i + kPrefetchValues);
        w[o] = load(weight_rows[o] + i, n);
      }
      for (size_t r = 0; r < kRows; ++r) {
        const Floats x = load(inputs + r * input.width + i, n);
        for (size_t o = 0; o < kTileOutputs; ++o) sums[r][o] = hn::MulAdd(x, w[o], sums[r][o]);
      }
    });
    for (size_t r = 0; r < kRows; ++r) {
      for (size_t o = 0; o < kTileOutputs; ++o) {
        if (o >= tile.outputs) continue;
        float& total = output.row(first_row + r)[tile.first_output + o * tile.spacing];
        total = hn::ReduceSum(kF32, sums[r][o]) + (tile.first_input == 0 ? 0 : total);
      }
    }
  }

  template <bool kFromMemory, class T>
  void add_panel(const Panel& panel, const T* weights, size_t stride) const {
    for_each_tile<kTileRows>(input.rows, [&]<size_t kRows>(size_t first_row) {
      for (size_t o = 0; o < panel.outputs; o += kTileOutputs) {
        const Panel tile{panel.first_output + o * panel.spacing, std::min(kTileOutputs, panel.outputs - o),
                         panel.spacing, panel.first_input, panel.inputs};
        add_tile<kRows, kFromMemory>(tile, weights + o * stride, stride, first_row);
      }
    });
  }

  template <class T>
  void add_in_place(const Panel& panel) const {
    const auto* weights = reinterpret_cast<const T*>(stored(panel.first_output, panel.first_input));
    add_panel<true>(panel, weights, panel.spacing * matrix.inputs);
  }

  void add_decoded(const Panel& panel, float* decoded) const {
    const auto bytes = static_cast<size_t>(matrix.format->bytes(panel.inputs));
    for (size_t o = 0; o < panel.outputs; ++o) {
      matrix.format->decode({stored(panel.first_output + o * panel.spacing, panel.first_input), bytes},
                            {decoded + o * panel.inputs, panel.inputs});
    }
    add_panel<false>(panel, decoded, panel.inputs);
  }

  void write_rows(size_t first_output, size_t outputs, size_t spacing, float* decoded) const {
    const TensorType type = matrix.format->type;
    for (size_t i = 0; i < matrix.inputs; i += kPanelInputs) {
      const Panel panel{first_output, outputs, spacing, i, std::min(kPanelInputs, matrix.inputs - i)};
      if (streaming() && type == TensorType::f32) {
        add_in_place<float>(panel);
      } else if (streaming() && type == TensorType::f16) {
        add_in_place<hwy::float16_t>(panel);
      } else if (streaming() && type == TensorType::bf16) {
        add_in_place<hwy::bfloat16_t>(panel);
      } else {
        add_decoded(panel, decoded);
      }
    }
  }

  // One tile of rows uses each weight once, so floats need no copy, and memory is quickest read in distant streams.
  bool streaming() const { return input.rows <= kTileRows; }

  void run(size_t first, size_t end, float* decoded) const {
    if (streaming()) {
      const size_t spacing = divide_up(end - first, kTileOutputs);
      for (size_t o = first; o < first + spacing; ++o) write_rows(o, divide_up(end - o, spacing), spacing, decoded);
    } else {
      for (size_t o = first; o < end; o += kPanelOutputs) write_rows(o, std::min(kPanelOutputs, end - o), 1, decoded);
    }
  }
};

void multiply_exact(const Matrix& matrix, Activations input, float* output, Workspace& workspace) {
  constexpr size_t kPanelValues = kPanelOutputs * kPanelInputs;
  float* panels = workspace.scratch.reserve<float>(workspace.pool.threads() * kPanelValues);
  const ExactProduct product{matrix, input, {output, input.rows, matrix.outputs}};
  workspace.pool.run(divide_up(matrix.outputs, kPanelOutputs), 1, [&](Range range) {
    product.run(range.begin * kPanelOutputs, std::min(range.end * kPanelOutputs, matrix.outputs),
                panels + range.thread * kPanelValues);
  });
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(multiply_exact);

void multiply_exact(const Matrix& matrix, Activations input, float* output, Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(multiply_exact)(matrix, input, output, workspace);
}

}  // namespace weft::cpu
#endif
