#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace weft {

struct Recording;

// A node of the graph being recorded. Valid while a scope of that graph lives.
struct Tensor {
  Recording* recording;
  NodeId id;

  uint32_t width() const;
};

enum class Bias : bool { no, yes };

// Records ops that have weights. Naming a weight declares it: in `layer(3)`, "attn_q" stands for "blk.3.attn_q.weight"
// and "blk.3.attn_q.bias". Naming it again shares it. Copies of a scope record into the same graph.
//
//   Scope model;
//   Tensor x = model.embed("token_embd", vocabulary, width);
//   x = x + model.layer(0).linear("ffn_down", silu(x), width);
//   model.linear("token_embd", select_outputs(x), vocabulary);
//   Graph graph = model.graph();
class Scope {
 public:
  Scope();

  Scope layer(uint32_t index) const;

  Tensor embed(std::string_view name, uint32_t entries, uint32_t width, op::Embed::By by = op::Embed::By::token) const;
  Tensor rms_norm(std::string_view name, Tensor x, float epsilon) const;
  Tensor layer_norm(std::string_view name, Tensor x, float epsilon) const;  // has a bias
  Tensor head_norm(std::string_view name, Tensor x, uint32_t head_size, float epsilon) const;
  Tensor scale(std::string_view name, Tensor x) const;
  Tensor convolution(std::string_view name, Tensor x, uint32_t taps) const;
  // Its weights are "ssm_a" and "ssm_dt.bias".
  Tensor delta_rule(Tensor queries_keys_values, Tensor a, Tensor b, uint32_t head_size) const;
  Tensor linear(std::string_view name, Tensor x, uint32_t outputs, Bias bias = Bias::no) const;
  // Several products whose matrices are stored as one, each below the last.
  std::vector<Tensor> stacked_linears(std::string_view name, Tensor x, std::span<const uint32_t> outputs,
                                      Bias bias = Bias::no) const;

  // What has been recorded. Its last op gives the logits.
  const Graph& graph() const;

 private:
  WeightId declare(std::string_view name, std::string_view suffix, std::vector<uint64_t> shape) const;

  std::shared_ptr<Recording> recording_;
  std::string prefix_;
};

struct AttentionOptions {
  uint32_t head_size;   // the numbers of heads follow from the inputs' widths
  uint32_t window = 0;  // 0 for none
  float scale = 0;      // 0 for 1 / sqrt(head_size)
};

// Each call gets a cache of its own.
Tensor attention(Tensor queries, Tensor keys, Tensor values, const AttentionOptions& options);
// Attends to the keys and values of an earlier call of `attention`.
Tensor shared_attention(Tensor queries, Tensor earlier);
Tensor rope(Tensor x, op::Rope rotation);
inline Tensor rope(Tensor x, uint32_t head_size, std::vector<float> frequencies) {
  return rope(x, op::Rope{head_size, std::move(frequencies)});
}
Tensor unscaled_head_norm(Tensor x, uint32_t head_size, float epsilon);
// Cuts a row into pieces of `size` columns, and keeps piece `index` of every `among`.
Tensor slice(Tensor x, uint32_t size, uint32_t index, uint32_t among);
Tensor softcap(Tensor x, float limit);
Tensor sigmoid(Tensor x);
Tensor silu(Tensor x);
Tensor gelu_tanh(Tensor x);
Tensor select_outputs(Tensor x);
Tensor operator+(Tensor a, Tensor b);
Tensor operator*(Tensor a, Tensor b);
Tensor operator*(Tensor x, float factor);

}  // namespace weft
