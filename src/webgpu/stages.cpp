#include "webgpu/stages.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"

namespace weft::gpu {
namespace {

using stage::Lookup;
using stage::Product;

void require(bool fusable, std::string_view what) {
  if (!fusable) fail(ErrorKind::unsupported, "the GPU has no kernel for {}", what);
}

// Whether nothing follows the bias yet, RoPE aside.
bool bare(const Product& product) { return !product.activation && !product.factor && !product.addend; }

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
    close(input(0));
    const auto is_linear = [&](NodeId user) { return std::holds_alternative<op::Linear>(graph_.nodes[user].op); };
    if (!users_[id_].empty() && std::ranges::all_of(users_[id_], is_linear)) {
      folded_norms_.emplace(id_, stage::Normalize{input(0), norm});
    } else {
      stages_.push_back({stage::Normalize{input(0), norm}, id_, width()});
    }
  }

  void add(const op::Linear& linear) {
    Product product{.input = close(input(0)),
                    .matrix = {{{linear.matrix, linear.bias, linear.first_row, width()}}, padded(width())}};
    if (const auto folded = folded_norms_.find(product.input); folded != folded_norms_.end()) {
      product.input = folded->second.input;
      product.norm = folded->second.norm;
    }
    open_.emplace(id_, Stage{std::move(product), id_, width()});
  }

  // The open product that makes the first input, if nothing follows its bias yet.
  Product& fresh_product(std::string_view follower) {
    Product* product = opened<Product>(input(0));
    require(product && bare(*product) && !product->rope, std::format("{} that does not follow a product", follower));
    return *product;
  }

  void add(const op::Activation& activation) {
    fresh_product("an activation").activation = activation;
    absorb_into(input(0));
  }

  void add(const op::Rope& rope) {
    fresh_product("RoPE").rope = rope;
    absorb_into(input(0));
  }

  void add(const op::Multiply&) {
    Product* gate = opened<Product>(input(0));
    Product* up = opened<Product>(input(1));
    require(up && !up->gated && !up->factor && !up->addend && !up->rope,
            "a multiplication that does not follow a product");
    if (gate && gate->activation && !gate->gated && !gate->factor && !gate->addend && bare(*up) &&
        share_input(*gate, *up) && types_[gate->matrix.parts[0].matrix] == types_[up->matrix.parts[0].matrix]) {
      gate->gated = true;
      gate->matrix = {{gate->matrix.parts[0], up->matrix.parts[0]}, 2 * padded(width())};
      for (uint32_t target = 0; Part& part : gate->matrix.parts) {
        part.first_target = std::exchange(target, 2);
        part.run = 2;
        part.pitch = 4;
      }
      open_.erase(input(1));
      absorb_into(input(0));
    } else {
      up->factor = close(input(0));
      absorb_into(input(1));
    }
  }

  std::optional<NodeId>* free_addend(NodeId id) {
    std::optional<NodeId>* addend = nullptr;
    if (auto* lookup = opened<Lookup>(id)) addend = &lookup->addend;
    if (auto* product = opened<Product>(id); product && !product->gated && !product->rope) addend = &product->addend;
    return addend && !*addend ? addend : nullptr;
  }

  void add(const op::Add&) {
    const size_t host = free_addend(input(1)) ? 1 : 0;
    require(free_addend(input(host)), "an addition that does not follow a product");
    *free_addend(input(host)) = close(input(1 - host));
    absorb_into(input(host));
  }

  void add(const op::Attention& attention) {
    require(attention.head_size % 4 == 0 && attention.head_size <= 256,
            std::format("heads of size {}", attention.head_size));
    const std::array sources = {opened<Product>(input(0)), opened<Product>(input(1)), opened<Product>(input(2))};
    for (const Product* source : sources) {
      require(source && bare(*source) && share_input(*source, *sources[0]),
              "attention that does not follow products of one input");
    }
    require(sources[0]->rope == sources[1]->rope && !sources[2]->rope,
            "RoPE that is not the same on queries and keys alone");

    Product product = *sources[0];
    product.heads = attention;
    product.matrix = {};
    for (const Product* source : sources) {
      Part& part = product.matrix.parts.emplace_back(source->matrix.parts[0]);
      part.first_target = product.matrix.rows;
      part.run = attention.head_size;
      part.pitch = padded(attention.head_size);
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
  std::map<NodeId, stage::Normalize> folded_norms_;
  std::vector<Stage> stages_;
};

}  // namespace

uint32_t Part::rows_before(uint32_t target) const {
  const uint32_t span = target - std::min(target, first_target);
  return std::min(rows, span / pitch * run + std::min(span % pitch, run));
}

std::vector<NodeId> Stage::inputs() const {
  std::array<std::optional<NodeId>, 3> ids;
  if (const auto* lookup = std::get_if<Lookup>(&work)) ids = {lookup->addend};
  if (const auto* normalize = std::get_if<stage::Normalize>(&work)) ids = {normalize->input};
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
    const bool reads_rows =
        std::holds_alternative<stage::Attend>(stage.work) || std::holds_alternative<Lookup>(stage.work);
    stage.outputs_only = !reads_rows && !for_all_rows.contains(stage.output);
    if (stage.outputs_only) continue;
    for (const NodeId input : stage.inputs()) for_all_rows.insert(input);
  }
  return stages;
}

}  // namespace weft::gpu
