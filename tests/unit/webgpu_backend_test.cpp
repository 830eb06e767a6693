#include "webgpu/stages.h"
#include "webgpu_fixtures.h"

namespace weft::gpu {
namespace {

// Keys and values are rounded to f16, and with `fast` a prompt's activations to int8.
constexpr double kCacheError = 1e-3;
constexpr double kInt8Error = 2e-2;

struct Sizes {
  uint32_t width, heads, kv_heads, head_size, hidden, window = 0;
};

Scope llama(const Sizes& sizes) {
  const Scope model;
  Tensor x = model.embed("table", kTokens, sizes.width);
  Tensor normed = model.rms_norm("attention_norm", x, 1e-5F);
  const auto turned = [&](std::string_view name, uint32_t heads) {
    return rope(model.linear(name, normed, heads * sizes.head_size, Bias::yes), sizes.head_size, {1, 0.1F, 0.003F});
  };
  const Tensor queries = turned("q", sizes.heads);
  const Tensor keys = turned("k", sizes.kv_heads);
  const Tensor values = model.linear("v", normed, sizes.kv_heads * sizes.head_size);
  x = x + model.linear("o", attention(queries, keys, values, {sizes.head_size, sizes.window}), sizes.width);
  normed = model.rms_norm("ffn_norm", x, 1e-5F);
  const Tensor gate = silu(model.linear("gate", normed, sizes.hidden));
  x = x + model.linear("down", gate * model.linear("up", normed, sizes.hidden), sizes.width);
  model.linear("table", select_outputs(x), kTokens);
  return model;
}

// Runs `rows` in steps of these sizes, and compares each step with the f64 reference.
void expect_steps(const TestModel& model, const Gpu& gpu, std::initializer_list<uint32_t> steps, double tolerance) {
  const auto backend = load(model, gpu);
  const std::vector<double> expected = model.expected(rows_of(3, 0, std::reduce(steps.begin(), steps.end())));
  for (uint32_t first = 0; const uint32_t count : steps) {
    const std::vector part(&expected[size_t{first} * kTokens], expected.data() + size_t{first + count} * kTokens);
    EXPECT_LT(relative_error(backend->logits(rows_of(3, first, count)).get(), part), tolerance) << "at " << first;
    first += count;
  }
}

TEST(GpuBackend, FusesALayerIntoFiveStages) {
  const Graph graph = llama({64, 2, 1, 32, 64}).graph();
  EXPECT_EQ(fuse(graph, std::vector(graph.weights.size(), TensorType::q4_0)).size(), 5 + 2);
}

TEST(GpuBackend, MatchesTheReferenceOnRaggedSizes) {
  expect_steps({llama({37, 3, 1, 12, 75}), TensorType::f32}, gpu_of(KernelTier::portable), {19, 1, 3}, kCacheError);
}

TEST(GpuBackend, MatchesTheReferenceWithInt8Tiles) {
  expect_steps({llama({288, 4, 2, 64, 256}), TensorType::q4_0}, gpu_of(KernelTier::fast), {70, 1}, kInt8Error);
}

// Software adapters get small kernels. These are the sizes that a large GPU is given.
TEST(GpuBackend, MatchesTheReferenceWithLargeKernels) {
  const Scope scope;
  scope.linear("matrix", scope.rms_norm("norm", scope.embed("exact", kTokens, 896), 1e-5F), kTokens);
  const std::string tuning =
      "rows=4,quads=4,lanes=24,depth=2,tile_rows=64,tile_quads=16,part_rows=8,part_quads=2,slices=4,step=4";
  expect_steps({scope, TensorType::q4_0}, gpu_of(KernelTier::fast, tuning), {64, 7}, kInt8Error);
  expect_steps({scope, TensorType::q4_0}, gpu_of(KernelTier::portable, tuning), {64}, kCacheError);
}

TEST(GpuBackend, RunsEveryQuantizedType) {
  const Scope scope;
  scope.linear("table", scope.embed("table", kTokens, 512), kTokens);
  const Gpu gpu = gpu_of(KernelTier::fast);
  for (const Format& format : all_formats()) {
    SCOPED_TRACE(format.name);
    if (!format.grid) continue;
    expect_steps({scope, format.type}, gpu, {1}, 2e-4);
    expect_steps({scope, format.type}, gpu, {32}, 1e-2);
  }
  const Gpu portable = gpu_of(KernelTier::portable);
  expect_steps({scope, TensorType::q2_k}, portable, {1, 32}, 1e-5);
}

TEST(GpuBackend, AttendsPastAWindowAndAcrossSplits) {
  const TestModel model(llama({32, 6, 2, 80, 32, 150}), TensorType::f32);
  const Gpu gpu = gpu_of(KernelTier::portable, "splits=4,attention_rows=3,attention_teams=4,attention_depth=2");
  expect_steps(model, gpu, {1, 120, 120, 1}, kCacheError);
}

TEST(GpuBackend, AttendsWithTheLargestHeadsUnderDefaultLimits) {
  expect_steps({llama({32, 1, 1, 256, 32}), TensorType::f16}, gpu_of(KernelTier::portable), {20, 1}, kCacheError);
}

TEST(GpuBackend, RunsLayerNormsPositionsAndStackedMatrices) {
  const Scope model;
  const Tensor tokens = model.embed("table", kTokens, 40);
  Tensor x = tokens + model.embed("positions", 30, 40, op::Embed::By::position);
  const auto qkv =
      model.stacked_linears("qkv", model.layer_norm("norm", x, 1e-5F), std::array{40U, 40U, 40U}, Bias::yes);
  x = x + model.linear("o", gelu_tanh(model.linear("up", attention(qkv[0], qkv[1], qkv[2], {20}), 50, Bias::yes)), 40);
  x = model.rms_norm("between", x, 1e-5F);
  model.linear("table", x + model.linear("mix", x, 40), kTokens);
  expect_steps({model, TensorType::bf16}, gpu_of(KernelTier::portable), {18, 1}, kCacheError);
}

TEST(GpuBackend, SplitsMatricesByBindingSizeAndByFormat) {
  const Scope scope = llama({256, 2, 1, 32, 512});
  TestModel model(scope, TensorType::q4_0);
  const TestModel wider(scope, TensorType::q8_0), widest(scope, TensorType::f32);
  for (const char* name : {"v.weight", "up.weight"}) model.tensors[name] = wider.tensors.at(name);
  model.tensors["table.weight"] = widest.tensors.at("table.weight");
  const Gpu gpu = gpu_of(KernelTier::portable);
  editable_capabilities(gpu).binding_bytes = 40'000;
  expect_steps(model, gpu, {2, 2}, kCacheError);
}

TEST(GpuBackend, KeepsSequencesApartWhileTheCacheGrows) {
  const TestModel model(llama({32, 2, 1, 16, 32}), TensorType::q8_0);
  const auto backend = load(model, gpu_of(KernelTier::portable));
  const auto reference = model.load(KernelTier::portable);
  const auto step = [&](std::initializer_list<std::array<uint32_t, 3>> runs) {
    std::vector<Row> rows;
    for (const auto [sequence, first, count] : runs) {
      for (Row row : rows_of(sequence, first, count)) {
        row.output = row.position == first + count - 1;
        rows.push_back(row);
      }
    }
    EXPECT_LT(relative_error(backend->logits(rows).get(), reference->logits(rows).get()), kCacheError);
  };
  step({{0, 0, 2}, {5, 0, 250}, {1, 0, 1}});
  const uint64_t bytes = backend->memory_bytes();
  step({{5, 250, 3584}});
  EXPECT_GT(backend->memory_bytes(), bytes);
  step({{0, 2, 1}, {1, 1, 1}, {5, 3834, 1}});
  step({{0, 3, 1}, {1, 1, 1}, {5, 100, 1}});
}

TEST(GpuBackend, HalvesTheCacheWithQ8) {
  const TestModel model(llama({32, 3, 3, 24, 32}), TensorType::f32);
  const Gpu gpu = gpu_of(KernelTier::portable);
  const auto small = load_backend(gpu, model.graph, model.tensors, {.cache = CacheFormat::q8}).get();
  EXPECT_LT(small->memory_bytes(), load(model, gpu)->memory_bytes() * 0.6);
  const auto small_on_cpu = cpu::load_backend(model.graph, model.tensors, {.cache = CacheFormat::q8}).get();
  const auto reference = model.load(KernelTier::portable);
  for (const std::vector<Row>& rows : {rows_of(1, 0, 20), rows_of(1, 20, 1)}) {
    const std::vector<float> expected = reference->logits(rows).get();
    EXPECT_LT(relative_error(small->logits(rows).get(), expected), kInt8Error);
    EXPECT_LT(relative_error(small_on_cpu->logits(rows).get(), expected), kInt8Error);
  }
}

TEST(GpuBackend, SurvivesAnOutlierThatTheWeightsIgnore) {
  const Gpu gpu = gpu_of(KernelTier::fast);
  const Scope scope;
  scope.linear("matrix", scope.embed("exact", kTokens, 256), kTokens);
  for (const float factor : {30.0F, 1000.0F}) {
    const TestModel model(scope, TensorType::q4_0, [&](const std::string& name, size_t column, float value) {
      return column != 70 ? value : name.starts_with("exact") ? value * factor : value / factor;
    });
    expect_steps(model, gpu, {32, 1}, kInt8Error);
  }
}

TEST(GpuBackend, ReportsValuesThatTheCacheCannotHold) {
  const TestModel model(llama({32, 2, 1, 16, 32}), TensorType::q8_0, [](const std::string& name, size_t, float value) {
    return name == "v.weight" ? value * 1e6F : value;
  });
  for (const CacheFormat cache : {CacheFormat::f16, CacheFormat::q8}) {
    const auto backend = load_backend(gpu_of(KernelTier::fast), model.graph, model.tensors, {.cache = cache}).get();
    EXPECT_EQ(error_of([&] { backend->logits(rows_of(0, 0, 1)).get(); }), ErrorKind::numeric);
    backend->submit(rows_of(0, 0, 1)).get();
    EXPECT_EQ(error_of([&] { receive(*backend); }), ErrorKind::numeric);
  }
}

TEST(GpuBackend, RefusesACacheBeyondTheLargestBufferAndCarriesOn) {
  const TestModel model(llama({32, 2, 1, 16, 32}), TensorType::q8_0);
  const Gpu gpu = gpu_of(KernelTier::portable);
  editable_capabilities(gpu).binding_bytes = 20'000;
  const auto backend = load(model, gpu);
  EXPECT_EQ(error_of([&] { backend->logits(rows_of(0, 0, 200)).get(); }), ErrorKind::out_of_memory);
  EXPECT_LT(relative_error(backend->logits(rows_of(0, 0, 1)).get(), model.expected(rows_of(0, 0, 1))), kCacheError);
}

}  // namespace
}  // namespace weft::gpu
