#include "quantize/fit.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "quantize/regression.h"
#include "quantize/rounding.h"

namespace weft::fitting {
namespace {

// The source and the model so far, side by side.
struct RunPair {
  Run source;
  Run rounded;
};

// What a product's result is added to, if that is known by the time of its input.
std::optional<NodeId> residual_of(const Graph& graph, NodeId product) {
  for (const Node& node : std::span(graph.nodes).subspan(product)) {
    if (!std::holds_alternative<op::Add>(node.op) || std::ranges::count(node.inputs, product) != 1) continue;
    const NodeId other = node.inputs[node.inputs[0] == product ? 1 : 0];
    if (other < graph.nodes[product].inputs[0]) return other;
  }
  return std::nullopt;
}

class Fitter {
 public:
  explicit Fitter(const FitJob& job) : job_(job), tensors_(job.source.tensors) {}

  StoredTensors run() {
    const std::vector<Part>& parts = job_.sensitivity.parts;
    for (auto first = parts.begin(), end = first; first != parts.end(); first = end) {
      job_.progress(first - parts.begin(), parts.size());
      while (end != parts.end() && end->weight == first->weight) ++end;
      fit_matrix({first, end});
    }
    return std::move(tensors_);
  }

 private:
  void fit_matrix(std::span<const Part> parts) {
    const std::string& name = graph_.weights[parts[0].weight].name;
    const Format& format = format_of(job_.types.at(name));
    StoredTensor& tensor = tensors_.at(name);
    if (format.grid == nullptr || format.type == tensor.type) return;
    // Even if the result is remembered: a looped model's later passes start from the weights as they are now.
    if (!parts[0].is_table) advance_to(parts[0]);
    tensor.bytes = job_.folder.remember(name, [&] {
      const size_t row_bytes = format.bytes(tensor.shape[1]);
      std::vector<std::byte> stored(tensor.shape[0] * row_bytes);
      for (const Part& part : parts) {
        const StoredRows rows{&stored[part.first_row * row_bytes], row_bytes};
        part.is_table ? fit_table(part, format, rows) : fit_product(part, format, rows);
      }
      return stored;
    });
    tensor.type = format.type;
  }

  // Each pass of a looped model has its own runs, so that all of a matrix's inputs are at hand together.
  void advance_to(const Part& part) {
    const Network rounded{graph_, tensors_, job_.source.batch, pool_};
    for (size_t pass = 0; pass < part.uses.size(); ++pass) {
      if (pass == runs_.size())
        runs_.push_back({{job_.source, Run::Keep::until_read}, {rounded, Run::Keep::until_read}});
      const NodeId input = graph_.nodes[part.uses[pass]].inputs[0];
      if (job_.options.drift) runs_[pass].source.advance(input);
      runs_[pass].rounded.advance(input);
    }
  }

  Metric input_metric(const Part& part, View gram, const Format& format) const {
    return part.input_metric(gram, format.grid->group_values, !job_.options.input_feedback, &pool_);
  }

  void fit_table(const Part& part, const Format& format, StoredRows stored) const {
    constexpr size_t kSlabRows = 256 * kTileRows;
    std::vector<Metric> metrics;
    for (const View& gram : part.inputs) metrics.push_back(input_metric(part, gram, format));
    for (size_t first = 0; first < part.rows; first += kSlabRows) {
      const Dense slab = read_rows(job_.source.tensor(part.weight), first, kSlabRows);
      for_each(pool_, divide_up(slab.rows, kTileRows), [&](size_t tile) {
        const StoredRows rows = stored.from(first + tile * kTileRows);
        for (size_t block = 0; block < metrics.size(); ++block) {
          const size_t column = block * metrics[0].size();
          round_rows({format, metrics[block], job_.options.candidates},
                     slab.row_range(tile * kTileRows, kTileRows).column_range(column, metrics[block].size()),
                     {rows.data + format.bytes(column), rows.row_bytes});
        }
      });
    }
  }

  void fit_product(const Part& part, const Format& format, StoredRows stored) const {
    const Dense weights = read_rows(job_.source.tensor(part.weight), part.first_row, part.rows);
    Regression regression(weights, pool_);
    for (size_t pass = 0; pass < part.uses.size(); ++pass) {
      const auto both = [&](NodeId node) { return Drifted{runs_[pass].rounded[node], runs_[pass].source[node]}; };
      const std::optional<NodeId> residual = residual_of(graph_, part.uses[pass]);
      regression.add(both(graph_.nodes[part.uses[pass]].inputs[0]), residual ? both(*residual) : Drifted(),
                     part.token_weights.row(pass));
    }
    const Metric inputs = input_metric(part, regression.gram(), format);
    if (job_.options.drift) regression.correct_weights(inputs, part.outputs);

    const Rounding rounding{format, inputs, job_.options.candidates};
    for_each(pool_, part.outputs.size(), [&](size_t block) {
      const size_t first = block * part.outputs[0].rows;
      const View targets = weights.row_range(first, part.outputs[block].rows);
      const StoredRows rows = stored.from(first);
      if (job_.options.output_feedback) return round_coupled_rows(rounding, part.output_metric(block), targets, rows);
      round_rows(rounding, targets, rows);
    });
  }

  const FitJob& job_;
  const Graph& graph_ = job_.source.graph;
  Pool& pool_ = job_.source.pool;
  StoredTensors tensors_;
  std::vector<RunPair> runs_;  // by pass
};

}  // namespace

StoredTensors fit(const FitJob& job) { return Fitter(job).run(); }

}  // namespace weft::fitting
