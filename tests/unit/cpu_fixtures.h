#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <functional>
#include <random>

#include "base/error.h"
#include "cpu/cpu_backend.h"
#include "cpu_reference.h"
#include "graph/scope.h"

namespace weft::cpu {

inline constexpr uint32_t kTokens = 41;

// Runs `check` on each compiled instruction set that this machine has.
inline void on_every_target(const std::function<void()>& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

inline std::vector<Row> rows_of(SequenceId sequence, uint32_t first_position, uint32_t count) {
  std::vector<Row> rows;
  for (uint32_t p = first_position; p < first_position + count; ++p) {
    rows.push_back({(p * 7 + sequence * 3) % kTokens, sequence, p, true});
  }
  return rows;
}

template <class T>
double relative_error(const std::vector<float>& actual, const std::vector<T>& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(error / norm);
}

inline std::optional<ErrorKind> error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

// A graph with seeded weights that keep activations near 1.
struct TestModel {
  // Changes a weight's value, given its name and column.
  using Edit = std::function<float(const std::string& name, size_t column, float value)>;

  // Tensors whose name starts with "exact" stay f32.
  TestModel(const Scope& scope, TensorType type, const Edit& edit = {}) : graph(scope.graph()) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    for (const Weight& weight : graph.weights) {
      const bool exact = weight.shape.size() == 1 || weight.name.starts_with("exact");
      const size_t columns = weight.shape.back();
      std::vector<float> values(weight.shape.size() == 1 ? columns : weight.shape[0] * columns);
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = normal(random) / (exact ? 1 : std::sqrt(static_cast<float>(columns)));
        if (edit) values[i] = edit(weight.name, i % columns, values[i]);
      }
      const Format& format = format_of(exact ? TensorType::f32 : type);
      std::vector<std::byte> bytes(format.bytes(values.size()));
      format.encode(values, bytes);
      tensors[weight.name] = {format.type, weight.shape, memory_source(std::move(bytes))};
    }
  }

  std::unique_ptr<Backend> load(KernelTier tier, uint32_t threads = 1) const {
    return load_backend(graph, tensors, {.tier = tier, .threads = threads}).get();
  }

  // The output rows' logits, for a step that holds whole sequences.
  std::vector<double> expected(std::span<const Row> rows) const {
    Reference reference(graph, tensors);
    std::vector<double> logits;
    for (const Row& row : rows) {
      const std::vector<double> next = reference.next(row.token, row.position);
      if (row.output) logits.insert(logits.end(), next.begin(), next.end());
    }
    return logits;
  }

  // Compares one step with the reference on every instruction set.
  void expect_close(std::span<const Row> rows, KernelTier tier, double tolerance) const {
    const std::vector<double> logits = expected(rows);
    on_every_target([&] { EXPECT_LT(relative_error(load(tier, 3)->logits(rows).get(), logits), tolerance); });
  }

  Graph graph;
  StoredTensors tensors;
};

}  // namespace weft::cpu
