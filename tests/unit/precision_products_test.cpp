#include "cpu/dense_product.h"
#include "cpu_fixtures.h"
#include "precision/measure.h"

namespace weft::precision {
namespace {

Matrix decoded(const Quantized& operand) {
  Matrix matrix{operand.rows, operand.width(), std::vector<float>(operand.rows * operand.width())};
  for (size_t row = 0; row < operand.rows; ++row) operand.decode(row, &matrix.values[row * operand.width()]);
  return matrix;
}

struct Prequantized {
  Prequantized(const Operands& operands, const Mode& mode) {
    quantize(operands.x, mode.x, workspace.pool, x);
    quantize(operands.w.transposed(), mode.w, workspace.pool, w);
  }

  std::unique_ptr<Product> on_cpu() { return cpu_product(x, w, KernelTier::fast, workspace); }

  cpu::Workspace workspace{.pool = cpu::ThreadPool(3)};
  Quantized x, w;
};

TEST(PrecisionProducts, AddNoErrorToTheRoundingOnAnyInstructionSet) {
  std::mt19937 random(7);
  std::vector<Shape> shapes = {{1, 1, 1}, {100, 70, 33}, {14, 4200, 150}};
  for (uint64_t rows = 1; rows <= 13; ++rows) shapes.push_back({rows, 1 + random() % 700, 1 + random() % 200});
  for (const Shape& shape : shapes) {
    const Operands operands = seeded_operands(shape, 1);
    for (const Mode& mode : kModes) {
      SCOPED_TRACE(shape.text() + " " + std::string(mode.name));
      Prequantized given(operands, mode);
      const std::vector<double> expected = reference_product(decoded(given.x), decoded(given.w), given.workspace.pool);
      cpu::on_every_target([&] {
        const auto product = given.on_cpu();
        product->run(1);
        EXPECT_LT(cpu::relative_error(product->output(), expected), 1e-6);
        if (!mode.w.type) EXPECT_TRUE(sums_are_exact(given.x, given.w, product->integer_sums(), given.workspace.pool));
      });
    }
  }
}

TEST(PrecisionProducts, AWrongOutputIsNotPlausible) {
  Prequantized given(seeded_operands({5, 100, 7}, 1), mode_named("q4_0"));
  const auto product = given.on_cpu();
  product->run(1);
  std::vector<float> output = product->output();
  EXPECT_TRUE(output_is_plausible(given.x, given.w, output));
  output.back() += 0.01F;
  EXPECT_FALSE(output_is_plausible(given.x, given.w, output));
}

TEST(PrecisionProducts, KeepInt8ExactWhereOneSumWouldOverflow) {
  constexpr size_t kFeatures = cpu::kInt8Span + 3000;
  constexpr auto kFull = static_cast<int32_t>(cpu::kInt8Span * 127 * 127);
  constexpr int32_t kRest = 3000 * 127 * 127;
  Operands operands{{2, kFeatures, std::vector<float>(2 * kFeatures, 1)},
                    {kFeatures, 2, std::vector<float>(2 * kFeatures, 1)}};
  for (size_t k = 0; k < kFeatures; ++k) operands.x.values[k] = operands.w.values[2 * k] = -1;
  Prequantized given(operands, mode_named("int8"));
  cpu::on_every_target([&] {
    const auto product = given.on_cpu();
    std::vector<int32_t> sums = product->integer_sums();
    EXPECT_EQ(sums, (std::vector{kFull, -kFull, -kFull, kFull, kRest, -kRest, -kRest, kRest}));
    EXPECT_FLOAT_EQ(product->output()[0], kFeatures);
    EXPECT_TRUE(sums_are_exact(given.x, given.w, sums, given.workspace.pool));
    ++sums.back();
    EXPECT_FALSE(sums_are_exact(given.x, given.w, sums, given.workspace.pool));
  });
}

}  // namespace
}  // namespace weft::precision
