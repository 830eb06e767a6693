#include "webgpu/stages.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace weft::gpu {
namespace {

using stage::Lookup;
using stage::Normalize;
using stage::Product;

constexpr uint32_t kBindingColumns = 64;  // a binding starts at a multiple of 256 bytes

void require(bool fusable, std::string_view what) {
  if (!fusable) fail(ErrorKind::unsupported, "the GPU has no kernel for {}", what);
}

// Whether nothing follows the bias yet, what goes before attention aside.
bool bare(const Product& product) {
  return !product.activation && !product.gated && !product.factor && !product.addend && product.softcap == 0;
}

// Whether it can still take an activation, a factor or an addend.
bool in_rows(const Product& product) {
  return !product.gated && product.softcap == 0 && !product.rope && !product.head_norms[0];
}

bool is_rms(const op::Norm& norm) { return !norm.centered && !norm.bias; }

bool share_input(const Product& a, const Product& b) { return a.input == b.input && a.norm == b.norm; }

// Walks the nodes in order. A stage stays open while its only user may still be absorbed into it.
class Fuser {
 public:
  Fuser(const Graph& graph, std::span<const TensorType> types)
      : graph_(graph), types_(types), users_(graph.nodes.size()) {
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      if (selects(id)) continue;
      for (const NodeId input : graph.nodes[id].inputs) users_[source(input)].push_back(id);
    }
  }

  std::vector<Stage> run() && {
    for (id_ = 0; id_ < graph_.nodes.size(); ++id_) {
      std::visit([this](const auto& op) { add(op); }, graph_.nodes[id_].op);
      if (users_[id_].size() != 1) close(id_);
    }
    return std::move(stages_);
  }

 private:
  bool selects(NodeId id) const { return std::holds_alternative<op::SelectOutputs>(graph_.nodes[id].op); }
  // Selection is left out here, and placed as early as it can go by `outputs_only`.
  NodeId source(NodeId id) const { return selects(id) ? source(graph_.nodes[id].inputs[0]) : id; }
  NodeId input(size_t index) const { return source(graph_.nodes[id_].inputs[index]); }
  uint32_t width() const { return graph_.nodes[id_].width; }

  template <class... Ops>
  bool only_used_by(NodeId id) const {
    return !users_[id].empty() && std::ranges::all_of(users_[id], [&](NodeId user) {
      return (std::holds_alternative<Ops>(graph_.nodes[user].op) || ...);
    });
  }

  NodeId close(NodeId id) {
    if (auto open = open_.extract(id)) stages_.push_back(std::move(open.mapped()));
    return id;
  }

  template <class Work>
  Work* opened(NodeId id) {
    const auto found = open_.find(id);
    return found == open_.end() ? nullptr : std::get_if<Work>(&found->second.work);
  }

  // Makes the current node the output of the open stage `id`.
  void absorb_into(NodeId id) {
    open_.emplace(id_, Stage{std::move(open_.at(id).work), id_, width()});
    open_.erase(id);
  }

  void add(const op::SelectOutputs&) {}

  void add(const op::Embed& embed) {
    const auto entries = static_cast<uint32_t>(graph_.weights[embed.table].shape[0]);
    open_.emplace(id_, Stage{Lookup{{{{embed.table, {}, 0, entries}}, padded(entries)}, embed.by}, id_, width()});
  }

  void add(const op::Norm& norm) {
    if (norm.head_size > 0 && users_[id_].size() == 1 && only_used_by<op::Rope, op::Attention>(id_)) {
      fresh_product("a norm of attention's heads").head_norms[0] = norm;
      return absorb_into(input(0));
    }
    const Normalize normalize{close(input(0)), norm};
    if (norm.head_size == 0 && only_used_by<op::Linear>(id_)) {
      folded_norms_.emplace(id_, normalize);
    } else if (is_rms(norm)) {
      require(norm.head_size == padded(norm.head_size), std::format("a norm of heads of size {}", norm.head_size));
      open_.emplace(id_, Stage{normalize, id_, width()});
    } else {
      stages_.push_back({normalize, id_, width()});
    }
  }

  void add(const op::Linear& linear) {
    Product product{.input = close(input(0)),
                    .matrix = {{{linear.matrix, linear.bias, linear.first_row, width()}}, padded(width())}};
    if (const auto folded = folded_norms_.find(product.input); folded != folded_norms_.end()) {
      product.input = folded->second.input;
      product.norm = folded->second.norm;
    }
    if (only_used_by<op::Slice>(id_)) {
      sliced_products_.emplace(id_, std::move(product));
    } else {
      open_.emplace(id_, Stage{std::move(product), id_, width()});
    }
  }

  // A slice of a product is a product with some of the rows. Any other is read in place.
  void add(const op::Slice& slice) {
    if (const auto whole = sliced_products_.find(input(0)); whole != sliced_products_.end()) {
      Product product = whole->second;
      Part& part = product.matrix.parts[0];
      part.first_row += slice.first;
      part.rows = width();
      part.source_run = slice.run;
      part.source_pitch = slice.pitch;
      product.matrix.rows = padded(width());
      open_.emplace(id_, Stage{std::move(product), id_, width()});
      return;
    }
    require(only_used_by<op::Multiply>(id_) && slice.run == width() && slice.run % kBindingColumns == 0,
            std::format("this use of a slice of {} columns", slice.run));
    sliced_factors_.emplace(id_, std::pair(close(input(0)), slice.first));
  }

  // The open product that makes the first input, if nothing follows its bias yet.
  Product& fresh_product(std::string_view follower) {
    Product* product = opened<Product>(input(0));
    require(product && bare(*product) && !product->rope, std::format("{} that does not follow a product", follower));
    return *product;
  }

  void add(const op::Activation& activation) {
    if (auto* convolve = opened<stage::Convolve>(input(0));
        convolve && !convolve->silu && activation == op::Activation::silu) {
      convolve->silu = true;
    } else {
      Product& product = fresh_product("an activation");
      require(in_rows(product), "an activation of normalized heads");
      product.activation = activation;
    }
    absorb_into(input(0));
  }

  void add(const op::Softcap& softcap) {
    fresh_product("a softcap").softcap = softcap.limit;
    absorb_into(input(0));
  }

  void add(const op::Scale& scale) {
    if (auto* lookup = opened<Lookup>(input(0)); lookup && !lookup->addend && !scale.weight) {
      lookup->scale *= scale.factor;
    } else {
      auto* normalize = opened<Normalize>(input(0));
      require(normalize && !normalize->scale, "a scale that does not follow a lookup or a norm");
      normalize->scale = scale;
    }
    absorb_into(input(0));
  }

  void add(const op::Convolution& convolution) {
    require(width() % 4 == 0, std::format("a convolution of {} channels", width()));
    open_.emplace(id_, Stage{stage::Convolve{close(input(0)), convolution}, id_, width()});
  }

  void add(const op::DeltaRule& rule) {
    require(rule.head_size == padded(rule.head_size) && rule.head_size <= 256,
            std::format("DeltaNet heads of size {}", rule.head_size));
    const std::array gates = {opened<Product>(input(1)), opened<Product>(input(2))};
    for (const Product* gate : gates) {
      require(gate && bare(*gate) && in_rows(*gate) && share_input(*gate, *gates[0]),
              "DeltaNet gates that are not products of one input");
    }
    Product product = *gates[0];
    product.matrix.parts.emplace_back(gates[1]->matrix.parts[0]).first_target = product.matrix.rows;
    const uint32_t rows = product.matrix.rows *= 2;
    open_.erase(input(1));
    open_.erase(input(2));
    stages_.push_back({std::move(product), input(1), rows});
    const stage::Delta delta{close(input(0)), input(1), rule};
    stages_.push_back({delta, id_, width()});
  }

  void add(const op::Rope& rope) {
    fresh_product("RoPE").rope = rope;
    absorb_into(input(0));
  }

  void add(const op::Multiply&) {
    Product* gate = opened<Product>(input(0));
    Product* up = opened<Product>(input(1));
    require(up && in_rows(*up) && !up->factor && !up->addend, "a multiplication that does not follow a product");
    if (gate && in_rows(*gate) && !gate->factor && !gate->addend && bare(*up) && share_input(*gate, *up) &&
        types_[gate->matrix.parts[0].matrix] == types_[up->matrix.parts[0].matrix]) {
      gate->gated = true;
      gate->matrix = {{gate->matrix.parts[0], up->matrix.parts[0]}, 2 * padded(width())};
      for (uint32_t target = 0; Part& part : gate->matrix.parts) {
        part.first_target = std::exchange(target, 2);
        part.run = 2;
        part.pitch = 4;
      }
      open_.erase(input(1));
      absorb_into(input(0));
    } else if (const auto sliced = sliced_factors_.find(input(0)); sliced != sliced_factors_.end()) {
      std::tie(up->factor, up->factor_column) = sliced->second;
      absorb_into(input(1));
    } else {
      up->factor = close(input(0));
      absorb_into(input(1));
    }
  }

  std::optional<NodeId>* free_addend(NodeId id) {
    std::optional<NodeId>* addend = nullptr;
    if (auto* lookup = opened<Lookup>(id)) addend = &lookup->addend;
    if (auto* product = opened<Product>(id); product && in_rows(*product)) addend = &product->addend;
    if (auto* normalize = opened<Normalize>(id); normalize && !normalize->scale) addend = &normalize->addend;
    return addend && !*addend ? addend : nullptr;
  }

  void add(const op::Add&) {
    const size_t host = free_addend(input(1)) ? 1 : 0;
    require(free_addend(input(host)), "an addition that does not follow a product");
    *free_addend(input(host)) = close(input(1 - host));
    absorb_into(input(host));
  }

  void add(const op::Attention& attention) {
    require(attention.head_size % 4 == 0 && attention.head_size <= 512,
            std::format("heads of size {}", attention.head_size));
    std::vector<const Product*> sources;
    for (size_t i = 0; i < graph_.nodes[id_].inputs.size(); ++i) {
      const Product* source = sources.emplace_back(opened<Product>(input(i)));
      require(source && bare(*source) && share_input(*source, *sources[0]),
              "attention that does not follow products of one input");
      require(source->rope == (i < 2 ? sources[0]->rope : std::nullopt),
              "RoPE that is not the same on queries and keys alone");
      const auto &norm = source->head_norms[0], &first_norm = sources[0]->head_norms[0];
      require(norm ? first_norm && norm->epsilon == first_norm->epsilon && norm->scale.has_value() == (i < 2)
                   : i == 2 || !first_norm,
              "these norms of attention's heads");
    }

    Product product = *sources[0];
    product.heads = attention;
    product.matrix = {};
    for (const Product* source : sources) {
      product.head_norms.at(product.matrix.parts.size()) = source->head_norms[0];
      Part& part = product.matrix.parts.emplace_back(source->matrix.parts[0]);
      part.first_target = product.matrix.rows;
      part.run = attention.head_size;
      part.pitch = padded(attention.head_size);
      // Scores do not change if queries and keys are reordered alike.
      if (source->rope && source->rope->pairs == op::Rope::Pairs::halves)
        part.halves = static_cast<uint32_t>(source->rope->frequencies.size());
      product.matrix.rows += part.rows / part.run * part.pitch;
    }
    for (size_t i = 0; i < sources.size(); ++i) open_.erase(input(i));
    stages_.push_back({std::move(product), input(0), attention.heads * padded(attention.head_size)});
    stages_.push_back({stage::Attend{input(0), attention}, id_, width()});
  }

  const Graph& graph_;
  std::span<const TensorType> types_;
  std::vector<std::vector<NodeId>> users_;
  NodeId id_ = 0;
  std::map<NodeId, Stage> open_;
  std::map<NodeId, Normalize> folded_norms_;
  std::map<NodeId, Product> sliced_products_;
  std::map<NodeId, std::pair<NodeId, uint32_t>> sliced_factors_;  // the whole value and the first column
  std::vector<Stage> stages_;
};

}  // namespace

uint32_t Part::target(uint32_t row) const {
  const uint32_t index = row % run;
  return first_target + row / run * pitch + (index < 2 * halves ? index % halves * 2 + index / halves : index);
}

uint32_t Part::rows_before(uint32_t target) const {
  return std::min(rows, (target + pitch - std::min(target + pitch, first_target + run)) / pitch * run);
}

std::vector<NodeId> Stage::inputs() const {
  std::array<std::optional<NodeId>, 3> ids;
  if (const auto* lookup = std::get_if<Lookup>(&work)) ids = {lookup->addend};
  if (const auto* normalize = std::get_if<Normalize>(&work)) ids = {normalize->input, normalize->addend};
  if (const auto* convolve = std::get_if<stage::Convolve>(&work)) ids = {convolve->input};
  if (const auto* delta = std::get_if<stage::Delta>(&work)) ids = {delta->input, delta->gates};
  if (const auto* product = std::get_if<Product>(&work)) ids = {product->input, product->factor, product->addend};
  if (const auto* attend = std::get_if<stage::Attend>(&work)) ids = {attend->queries};
  std::vector<NodeId> present;
  for (const auto& id : ids) {
    if (id) present.push_back(*id);
  }
  return present;
}

std::vector<Stage> fuse(const Graph& graph, std::span<const TensorType> types) {
  std::vector<Stage> stages = Fuser(graph, types).run();
  std::set<NodeId> for_all_rows;
  for (Stage& stage : std::views::reverse(stages)) {
    const auto* attend = std::get_if<stage::Attend>(&stage.work);
    const bool may_skip_rows = std::holds_alternative<Product>(stage.work) ||
                               std::holds_alternative<Normalize>(stage.work) || (attend && attend->attention.shared);
    stage.outputs_only = may_skip_rows && !for_all_rows.contains(stage.output);
    if (stage.outputs_only) continue;
    for (const NodeId input : stage.inputs()) for_all_rows.insert(input);
  }
  return stages;
}

}  // namespace weft::gpu
