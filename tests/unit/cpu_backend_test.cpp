#include <atomic>

#include "cpu/plan.h"
#include "cpu/sampler.h"
#include "cpu/thread_pool.h"
#include "cpu_fixtures.h"

namespace weft::cpu {
namespace {

constexpr std::array kTiers = {KernelTier::portable, KernelTier::fast};

Scope transformer(uint32_t layers = 2) {
  constexpr uint32_t kWidth = 32;
  const Scope scope;
  Tensor x = scope.embed("exact", kTokens, kWidth);
  for (uint32_t i = 0; i < layers; ++i) {
    const Scope layer = scope.layer(i);
    Tensor normed = layer.rms_norm("norm", x, 1e-5F);
    const Tensor queries = rope(layer.linear("q", normed, kWidth), 16, {1, 0.1F});
    const Tensor keys = rope(layer.linear("k", normed, 16), 16, {1, 0.1F});
    const Tensor mixed = attention(queries, keys, layer.linear("v", normed, 16), {.head_size = 16, .window = 20 * i});
    x = x + layer.linear("o", mixed, kWidth);
    normed = layer.layer_norm("ffn_norm", x, 1e-5F);
    const Tensor gate = silu(layer.linear("gate", normed, 64));
    x = x + layer.linear("down", gate * layer.linear("up", normed, 64), kWidth);
  }
  scope.linear("output", select_outputs(x), kTokens);
  return scope;
}

std::vector<Token> receive(Backend& backend) {
  backend.request_tokens();
  return backend.receive_tokens().get();
}

// A source that can only be read, as a download is.
struct Unmapped : ByteSource {
  explicit Unmapped(std::shared_ptr<const ByteSource> source) : source(std::move(source)) {}
  uint64_t size() const override { return source->size(); }
  Task<> read(uint64_t offset, std::span<std::byte> out) const override { return source->read(offset, out); }
  std::shared_ptr<const ByteSource> source;
};

TEST(CpuBackend, RunsSeveralSequencesAcrossChunks) {
  std::vector<Row> rows;
  for (const auto [sequence, count] : {std::pair(4U, 1U), {0, 270}, {2, 30}}) {
    std::ranges::copy(rows_of(sequence, 0, count), std::back_inserter(rows));
  }
  for (Row& row : rows) row.output = row.position % 29 == 0;
  const TestModel model(transformer(), TensorType::q4_0);
  model.expect_close(rows, KernelTier::portable, 2e-5);
  model.expect_close(rows, KernelTier::fast, 1e-3);
}

TEST(CpuBackend, GivesTheSameBitsHoweverAStepIsSplit) {
  const TestModel model(transformer(), TensorType::q8_0);
  for (const KernelTier tier : kTiers) {
    const std::vector<float> whole = model.load(tier, 4)->logits(rows_of(1, 0, 150)).get();
    const auto backend = model.load(tier);
    EXPECT_EQ(backend->logits(rows_of(7, 0, 9)).get().size(), 9 * kTokens);
    std::vector<float> pieces;
    for (uint32_t first = 0, count = 1; first < 150; first += count, count = std::min(count * 3, 150 - first)) {
      std::ranges::copy(backend->logits(rows_of(1, first, count)).get(), std::back_inserter(pieces));
    }
    EXPECT_EQ(pieces, whole);
  }
}

TEST(CpuBackend, RewindsAndFreesItsCache) {
  const auto backend = TestModel(transformer(), TensorType::q4_0).load(KernelTier::fast);
  EXPECT_TRUE(backend->logits({}).get().empty());
  std::vector<Row> rows = rows_of(0, 0, 40);
  const std::vector<float> first = backend->logits(rows).get();
  std::vector<Row> detour = rows_of(0, 10, 200);
  for (Row& row : detour) row = {1, 0, row.position, false};
  EXPECT_TRUE(backend->logits(detour).get().empty());
  EXPECT_EQ(backend->logits(std::span(rows).subspan(10)).get(),
            std::vector(first.begin() + 10L * kTokens, first.end()));

  const uint64_t before = backend->memory_bytes();
  backend->release(0);
  EXPECT_LT(backend->memory_bytes(), before);
}

TEST(CpuBackend, FeedsBackSampledTokensAndDeliversThemInOrder) {
  const TestModel model(transformer(), TensorType::q4_0);
  const Sampling sampling{.repetition_penalty = 1.3F, .frequency_penalty = 0.5F, .temperature = 2, .seed = 5};
  const std::vector<Token> prompt = {3};
  const auto backend = model.load(KernelTier::fast);
  backend->start_sampling(1, sampling, prompt).get();
  for (uint32_t position = 0; position < 12; ++position) {
    const Token token = position == 0 ? prompt[0] : kLastSampled;
    backend->submit(std::vector<Row>{{token, 1, position, true}, {token, 0, position, true}}).get();
    if (position % 4 == 3) backend->request_tokens();
  }

  const auto oracle = model.load(KernelTier::fast);
  std::array samplers = {Sampler(), Sampler(sampling, prompt)};
  std::array last = {prompt[0], prompt[0]};
  for (uint32_t position = 0; position < 12;) {
    std::vector<Token> expected;
    for (const uint32_t end = position + 4; position < end; ++position) {
      for (const SequenceId s : {1, 0}) {
        last[s] = samplers[s].sample(oracle->logits(std::vector<Row>{{last[s], s, position, true}}).get(), position);
        expected.push_back(last[s]);
      }
    }
    EXPECT_EQ(backend->receive_tokens().get(), expected);
  }
}

TEST(CpuBackend, ReportsValuesThatAreNotFiniteAndCarriesOn) {
  for (const float poison : {NAN, INFINITY}) {
    size_t seen = 0;
    const TestModel model(transformer(), TensorType::q4_0, [&](const std::string& name, size_t, float value) {
      return name.starts_with("exact") && seen++ == 32 + 5 ? poison : value;  // in token 1
    });
    on_every_target([&] {
      for (const KernelTier tier : kTiers) {
        const auto backend = model.load(tier);
        backend->submit(std::vector<Row>{{0, 0, 0, false}, {1, 0, 1, false}, {2, 0, 2, true}}).get();
        EXPECT_EQ(error_of([&] { receive(*backend); }), ErrorKind::numeric);
        backend->submit(std::vector<Row>{{0, 0, 0, true}}).get();
        EXPECT_EQ(receive(*backend).size(), 1);
      }
    });
  }
}

TEST(CpuBackend, ProfilesWithoutDeliveringTokens) {
  const auto backend = TestModel(transformer(), TensorType::q4_0).load(KernelTier::fast);
  const std::vector<KernelTime> times = backend->profile(rows_of(0, 0, 1)).get();
  const auto gate_and_up = std::ranges::find(times, "linear 32x64+64", &KernelTime::name);
  ASSERT_NE(gate_and_up, times.end());
  EXPECT_EQ(gate_and_up->calls, 2);
  EXPECT_EQ(gate_and_up->operations, 2 * 2 * 32 * 128);
  EXPECT_TRUE(receive(*backend).empty());
}

TEST(CpuLoad, ReadsSourcesThatAreNotMappedAndReportsProgress) {
  const TestModel model(transformer(), TensorType::q4_0);
  for (const KernelTier tier : kTiers) {
    StoredTensors tensors = model.tensors;
    for (auto& [name, tensor] : tensors) tensor.bytes = std::make_shared<Unmapped>(tensor.bytes);
    std::vector<double> shares;
    const auto progress = [&](uint64_t loaded, uint64_t total) { shares.push_back(1.0 * loaded / total); };
    const auto backend = load_backend(model.graph, tensors, {.tier = tier, .progress = progress}).get();
    EXPECT_TRUE(std::ranges::is_sorted(shares) && shares.size() > 1 && shares.back() == 1);
    EXPECT_EQ(backend->logits(rows_of(0, 0, 5)).get(), model.load(tier)->logits(rows_of(0, 0, 5)).get());

    const auto cancel = [](uint64_t, uint64_t) { fail(ErrorKind::aborted, "stop"); };
    EXPECT_EQ(error_of([&] { load_backend(model.graph, tensors, {.progress = cancel}).get(); }), ErrorKind::aborted);
  }
}

TEST(CpuLoad, RefusesAModelOrContextTooLargeForMemory) {
  const Scope scope;
  scope.linear("huge", scope.embed("huge", 1U << 30U, 1U << 20U), 1U << 30U);
  const StoredTensors tensors = {
      {"huge.weight", {TensorType::q4_0, scope.graph().weights[0].shape, memory_source(std::vector<std::byte>())}}};
  for (const KernelTier tier : kTiers) {
    EXPECT_EQ(error_of([&] { load_backend(scope.graph(), tensors, {.tier = tier}).get(); }), ErrorKind::out_of_memory);
  }

  const auto backend = TestModel(transformer(200), TensorType::q4_0).load(KernelTier::portable);
  EXPECT_EQ(error_of([&] { backend->logits(rows_of(0, 4'000'000'000, 1)).get(); }), ErrorKind::out_of_memory);
  EXPECT_EQ(backend->logits(rows_of(0, 0, 1)).get().size(), kTokens);
}

TEST(CpuPlan, NeedsNoMoreBuffersForMoreLayersAndTrimsTheLastOne) {
  const Plan plan = make_plan(transformer(2).graph());
  EXPECT_EQ(make_plan(transformer(30).graph()).buffer_widths.size(), plan.buffer_widths.size());
  const auto is_trimmed_product = [](const Step& step) {
    return step.outputs_only && std::get_if<op::Linear>(&step.op);
  };
  EXPECT_EQ(std::ranges::count_if(plan.steps, is_trimmed_product), 5);
}

TEST(CpuThreadPool, CoversEachItemOnceWithOneShareAThreadAtATime) {
  ThreadPool pool(5);
  std::vector<std::atomic<int>> busy(pool.threads());
  for (size_t count = 0; count < 600; ++count) {
    std::vector<int> visits(count);
    pool.run(count, count % 7, [&](Range range) {
      EXPECT_EQ(busy.at(range.thread)++, 0);
      for (size_t i = range.begin; i < range.end; ++i) ++visits[i];
      --busy[range.thread];
    });
    ASSERT_EQ(visits, std::vector(count, 1));
  }
}

}  // namespace
}  // namespace weft::cpu
