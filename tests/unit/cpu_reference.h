#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "files/stored_tensor.h"
#include "graph/backend.h"
#include "graph/graph.h"

namespace weft::cpu {

// Evaluates a graph for one sequence as graph.h words it: in f64, a token at a time, with plain loops.
class Reference {
 public:
  using Vector = std::vector<double>;

  Reference(const Graph& graph, const StoredTensors& tensors) : graph_(graph) {
    for (const Weight& weight : graph.weights) weights_.push_back(read_floats(tensors.at(weight.name)).get());
  }

  // The logits that follow `token`. Earlier positions are remembered for attention.
  Vector next(Token token, uint32_t position) {
    token_ = token;
    position_ = position;
    history_[position].clear();
    for (const Node& node : graph_.nodes) {
      node_ = &node;
      history_[position].push_back(std::visit([&](const auto& op) { return run(op); }, node.op));
    }
    return history_[position].back();
  }

 private:
  const Vector& input(size_t index, uint32_t position) const { return history_.at(position)[node_->inputs[index]]; }
  const Vector& input(size_t index = 0) const { return input(index, position_); }

  template <class Function>
  Vector each(const Function& function) const {
    Vector result(node_->width);
    for (size_t i = 0; i < result.size(); ++i) result[i] = function(i);
    return result;
  }

  Vector run(const op::Embed& embed) const {
    const size_t row = embed.by == op::Embed::By::token ? token_ : position_;
    return each([&](size_t i) { return weights_[embed.table][row * node_->width + i]; });
  }

  Vector run(const op::Norm& norm) const {
    const Vector& x = input();
    const double mean = norm.centered ? std::reduce(x.begin(), x.end()) / node_->width : 0;
    double variance = 0;
    for (const double value : x) variance += (value - mean) * (value - mean) / node_->width;
    return each([&](size_t i) {
      return (x[i] - mean) / std::sqrt(variance + norm.epsilon) * weights_[*norm.scale][i] +
             (norm.bias ? weights_[*norm.bias][i] : 0);
    });
  }

  Vector run(const op::Linear& linear) const {
    const Vector& x = input();
    return each([&](size_t i) {
      const size_t row = linear.first_row + i;
      const double bias = linear.bias ? weights_[*linear.bias][row] : 0;
      return std::inner_product(x.data(), x.data() + x.size(), &weights_[linear.matrix][row * x.size()], bias);
    });
  }

  Vector run(const op::Rope& rope) const {
    const Vector& x = input();
    return each([&](size_t i) {
      const size_t pair = i % rope.head_size / 2;
      if (pair >= rope.frequencies.size()) return x[i];
      const double angle = static_cast<double>(position_) * rope.frequencies[pair];
      return x[i] * std::cos(angle) + (i % rope.head_size % 2 == 0 ? -x[i + 1] : x[i - 1]) * std::sin(angle);
    });
  }

  Vector run(const op::Attention& attention) const {
    const size_t size = attention.head_size;
    const uint32_t first =
        attention.window != 0 && position_ >= attention.window ? position_ + 1 - attention.window : 0;
    Vector result(node_->width);
    for (size_t head = 0; head < attention.heads; ++head) {
      const size_t shared = head / (attention.heads / attention.kv_heads) * size;
      const double* query = &input(0)[head * size];
      Vector weights;
      for (uint32_t p = first; p <= position_; ++p) {
        weights.push_back(attention.scale * std::inner_product(query, query + size, &input(1, p)[shared], 0.0));
      }
      const double peak = std::ranges::max(weights);
      for (double& weight : weights) weight = std::exp(weight - peak);
      const double total = std::reduce(weights.begin(), weights.end());
      for (uint32_t p = first; p <= position_; ++p) {
        const double* value = &input(2, p)[shared];
        for (size_t i = 0; i < size; ++i) result[head * size + i] += weights[p - first] / total * value[i];
      }
    }
    return result;
  }

  Vector run(op::Activation activation) const {
    return each([&](size_t i) {
      const double x = input()[i];
      if (activation == op::Activation::silu) return x / (1 + std::exp(-x));
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    });
  }

  Vector run(op::Add /*add*/) const {
    return each([&](size_t i) { return input(0)[i] + input(1)[i]; });
  }

  Vector run(op::Multiply /*multiply*/) const {
    return each([&](size_t i) { return input(0)[i] * input(1)[i]; });
  }

  Vector run(op::SelectOutputs /*select*/) const { return input(); }

  template <class Other>
  Vector run(const Other& /*op*/) const {
    throw std::logic_error("this op is checked against transformers instead");
  }

  const Graph& graph_;
  std::vector<std::vector<float>> weights_;
  std::map<uint32_t, std::vector<Vector>> history_;  // each node's result, by position
  const Node* node_ = nullptr;
  Token token_ = 0;
  uint32_t position_ = 0;
};

}  // namespace weft::cpu
