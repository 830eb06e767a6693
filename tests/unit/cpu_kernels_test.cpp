#include <format>

#include "cpu/grid_packing.h"
#include "cpu_fixtures.h"

namespace weft::cpu {
namespace {

constexpr double kExact = 3e-6;  // f32 rounding over a few thousand terms
constexpr double kInt8 = 8e-3;   // a step of 2.3 / 127 deviations, over sqrt(12), is 0.5%
constexpr double kInt16 = 1e-4;

double fast_tolerance(TensorType type) {
  if (type == TensorType::q8_0) return kInt16;
  return format_of(type).grid ? kInt8 : kExact;
}

Scope product(uint32_t inputs, uint32_t outputs, Bias bias = Bias::no) {
  const Scope scope;
  scope.linear("matrix", scope.embed("exact", kTokens, inputs), outputs, bias);
  return scope;
}

TEST(CpuProduct, MatchesF64OnRaggedSizesInEveryFormat) {
  std::mt19937 random(2);
  for (const Format& format : all_formats()) {
    for (const uint32_t rows : {1, 2, 3, 4, 5, 11}) {
      if (uses_grid_layout(format) && rows != 1 && rows != 5) continue;
      const uint32_t wanted_inputs = 1 + random() % (rows % 2 == 1 ? 2300 : 100);
      const uint32_t inputs = (wanted_inputs / format.block_values + 1) * format.block_values;
      const uint32_t outputs = 20 + random() % 90;
      SCOPED_TRACE(std::format("{} {}x{}x{}", format.name, rows, inputs, outputs));
      const TestModel model(product(inputs, outputs, rows > 3 ? Bias::yes : Bias::no), format.type);
      model.expect_close(rows_of(0, 0, rows), KernelTier::portable, kExact);
      model.expect_close(rows_of(0, 0, rows), KernelTier::fast, fast_tolerance(format.type));
    }
  }
}

TEST(CpuProduct, PackedFloatsMatchF64AndDoNotDependOnTheStep) {
  for (const TensorType type : {TensorType::f32, TensorType::f16, TensorType::bf16}) {
    for (const uint32_t inputs : {32, 1056}) {
      const TestModel model(product(inputs, 141), type);
      const std::vector<Row> rows = rows_of(0, 0, 31);
      model.expect_close(rows, KernelTier::fast, kExact);
      on_every_target([&] {
        const auto backend = model.load(KernelTier::fast);
        std::vector<float> stepped;
        for (std::span rest(rows); const size_t count : {1, 2, 4, 7, 17}) {
          std::ranges::copy(backend->logits(rest.first(count)).get(), std::back_inserter(stepped));
          rest = rest.subspan(count);
        }
        EXPECT_EQ(stepped, model.load(KernelTier::fast, 3)->logits(rows).get());
      });
    }
  }
}

TEST(CpuProduct, DoesNotOverflowAtTheEndsOfTheCodes) {
  for (const TensorType type : {TensorType::q4_0, TensorType::q8_0, TensorType::q6_k, TensorType::iq4_nl}) {
    for (const float sign : {1.0F, -1.0F}) {
      const TestModel model(product(256, 5), type, [&](const std::string& name, size_t column, float) {
        if (name.starts_with("exact")) return column % 4 < 2 ? sign : 0.5F * sign + 0.5F;
        return column % 32 == 31 ? -1.0F : 1.0F;
      });
      model.expect_close(rows_of(0, 0, 5), KernelTier::fast, 1e-5);
    }
  }
}

TEST(CpuProduct, KeepsTheNeighboursOfAnOutlier) {
  for (const TensorType type : {TensorType::q4_0, TensorType::q8_0, TensorType::q5_0}) {
    for (const uint32_t inputs : {32, 128, 256, 576}) {
      for (const float factor : {15.0F, 30.0F, 1e3F, 1e5F}) {
        SCOPED_TRACE(std::format("{} inputs, one times {}", inputs, factor));
        const TestModel model(product(inputs, 40), type, [&](const std::string& name, size_t column, float value) {
          if (column != inputs - 9) return value;
          return name.starts_with("exact") ? value * factor : value / factor;
        });
        model.expect_close(rows_of(0, 0, 9), KernelTier::fast, 0.02);
      }
    }
  }
}

TEST(CpuProduct, TakesHugeTinyAndZeroActivations) {
  for (const float factor : {1e5F, 1e-20F}) {
    const TestModel model(product(512, 24), TensorType::q4_0, [&](const std::string& name, size_t column, float value) {
      return name.starts_with("exact") ? (column < 70 ? 0 : value * factor) : value;
    });
    model.expect_close(rows_of(0, 0, 6), KernelTier::fast, kInt8);
  }
}

TEST(CpuProduct, SlicesAStackedMatrixAndSharesATiedEmbedding) {
  const Scope scope;
  const std::vector<uint32_t> outputs = {7, 64, 64};
  const auto parts = scope.stacked_linears("stack", scope.embed("tied", kTokens, 64), outputs, Bias::yes);
  scope.linear("tied", parts[1] * parts[2], kTokens);
  for (const TensorType type : {TensorType::q4_0, TensorType::q8_0, TensorType::bf16}) {
    TestModel(scope, type).expect_close(rows_of(0, 0, kTokens), KernelTier::fast, kInt8);
  }
}

TEST(CpuProduct, LooksUpRowsOfAPackedMatrixExactly) {
  const Scope tied;
  const Tensor x = tied.embed("tied", kTokens, 512);
  tied.linear("tied", x, kTokens);
  tied.linear("exact", x, 3);
  for (const Format& format : all_formats()) {
    TestModel(tied, format.type).expect_close(rows_of(0, 0, kTokens), KernelTier::fast, kExact);
  }
}

TEST(CpuProduct, MixesTypesAmongProductsOfOneInput) {
  const Scope scope;
  const Tensor x = scope.embed("exact", kTokens, 256);
  const Tensor sum = scope.linear("four", x, 150) + scope.linear("eight", x, 150);
  sum + scope.linear("exact_matrix", x, 150) * sum;
  TestModel model(scope, TensorType::q4_0);
  model.tensors["eight.weight"] = TestModel(scope, TensorType::q8_0).tensors["eight.weight"];
  for (const uint32_t rows : {1, 7}) model.expect_close(rows_of(0, 0, rows), KernelTier::fast, kInt8);
}

TEST(CpuRowOps, MatchF64OnRaggedWidths) {
  const std::vector<std::function<Tensor(const Scope&, Tensor)>> cases = {
      [](const Scope& scope, Tensor x) { return scope.rms_norm("norm", x, 1e-2F); },
      [](const Scope& scope, Tensor x) { return scope.layer_norm("norm", x, 1e-5F); },
      [](const Scope&, Tensor x) { return silu(x); },
      [](const Scope&, Tensor x) { return gelu_tanh(x); },
      [](const Scope&, Tensor x) { return x * x + x; },
      [](const Scope& scope, Tensor x) { return x + scope.embed("places", 9, x.width(), op::Embed::By::position); },
  };
  for (size_t index = 0; index < cases.size(); ++index) {
    for (const uint32_t width : {3, 16, 77}) {
      for (const float factor : {3.0F, 1e5F}) {
        SCOPED_TRACE(std::format("case {}, width {}, times {}", index, width, factor));
        const Scope scope;
        cases[index](scope, scope.embed("exact", kTokens, width));
        const TestModel model(scope, TensorType::f16, [&](auto&& name, size_t, float value) {
          return name.starts_with("exact") ? value * factor : value;
        });
        model.expect_close(rows_of(0, 2, 7), KernelTier::portable, kExact);
      }
    }
  }
}

TEST(CpuRowOps, RopeKeepsItsPhaseAtDistantPositions) {
  for (const uint32_t head_size : {6, 22}) {
    const Scope scope;
    const Tensor x = scope.embed("exact", kTokens, 3 * head_size);
    rope(rope(x, head_size, {0.9F, 0.31F, 1e-3F}), head_size, {0.77F});
    TestModel(scope, TensorType::f32).expect_close(rows_of(0, 1'000'000, 5), KernelTier::portable, kExact);
  }
}

struct AttentionCase {
  uint32_t heads;
  uint32_t kv_heads;
  uint32_t head_size;
  uint32_t window;
  uint32_t rows;
  float factor = 1;  // on keys and values
};

TEST(CpuAttention, MatchesF64InOneStepAndTokenByToken) {
  const std::vector<AttentionCase> cases = {{1, 1, 1, 0, 3},        {6, 2, 10, 0, 140}, {2, 2, 80, 0, 35},
                                            {5, 1, 7, 37, 270},     {2, 1, 33, 1, 40},  {30, 1, 4, 0, 9},
                                            {4, 2, 64, 0, 33, 1e5F}};
  for (const AttentionCase& shape : cases) {
    SCOPED_TRACE(std::format("{} heads of {}", shape.heads, shape.head_size));
    const Scope scope;
    attention(scope.embed("exact_queries", kTokens, shape.heads * shape.head_size),
              scope.embed("exact_keys", shape.rows, shape.kv_heads * shape.head_size, op::Embed::By::position),
              scope.embed("exact_values", kTokens, shape.kv_heads * shape.head_size),
              {.head_size = shape.head_size, .window = shape.window});
    const TestModel model(scope, TensorType::f32, [&](const std::string& name, size_t, float value) {
      return name.starts_with("exact_queries") ? value / shape.factor : value * shape.factor;
    });
    const std::vector<Row> rows = rows_of(0, 0, shape.rows);
    const std::vector<double> expected = model.expected(rows);
    on_every_target([&] {
      for (const auto& [tier, tolerance] : {std::pair(KernelTier::portable, kExact), {KernelTier::fast, kInt16}}) {
        const std::vector<float> whole = model.load(tier, 3)->logits(rows).get();
        EXPECT_LT(relative_error(whole, expected), tolerance);
        const auto backend = model.load(tier);
        std::vector<float> stepped;
        for (const Row& row : rows) std::ranges::copy(backend->logits({&row, 1}).get(), std::back_inserter(stepped));
        EXPECT_EQ(stepped, whole);
      }
    });
  }
}

}  // namespace
}  // namespace weft::cpu
