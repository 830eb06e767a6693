#include "cpu/weights.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "cpu/int8_product.h"
#include "cpu/packing.h"

namespace weft::cpu {
namespace {

// How much of an unmapped matrix is held twice while it is packed.
constexpr size_t kPieceBytes = 4 << 20;

}  // namespace

uint64_t Weights::Placement::stored_bytes() const {
  return slice.rows * format_of(tensor->type).bytes(tensor->shape[1]);
}

uint64_t Weights::Placement::owned_bytes() const {
  if (packed) return round_up(packed_bytes(format_of(tensor->type), slice.rows, tensor->shape[1]), kCacheLineBytes);
  return tensor->bytes->mapped().empty() ? round_up(stored_bytes(), kCacheLineBytes) : 0;
}

// In order of use, so that reading ahead of one matrix warms the next. A tied embedding shares its product's copy.
std::vector<Weights::Placement> Weights::place_matrices(const Request& request) {
  std::vector<Placement> placements;
  std::set<Slice> placed;
  const auto place = [&](Slice slice, bool pack) {
    const StoredTensor& tensor = request.tensors.at(request.graph.weights[slice.weight].name);
    if (placed.insert(slice).second) placements.push_back({slice, &tensor, pack && can_pack(tensor.shape[1])});
  };
  for (const Node& node : request.graph.nodes) {
    if (const auto* linear = std::get_if<op::Linear>(&node.op)) {
      place({linear->matrix, linear->first_row, node.width}, request.pack);
    }
  }
  for (const Node& node : request.graph.nodes) {
    if (const auto* embed = std::get_if<op::Embed>(&node.op)) {
      place(tables_[embed->table] = {embed->table, 0, request.graph.weights[embed->table].shape[0]}, false);
    }
  }
  return placements;
}

Task<> Weights::load(Request request, ThreadPool& pool) {
  const std::vector<Placement> placements = place_matrices(request);
  uint64_t stored_bytes = 0;
  uint64_t owned_bytes = 0;
  for (const Placement& placement : placements) {
    stored_bytes += placement.stored_bytes();
    owned_bytes += placement.owned_bytes();
    bytes_ += std::max(placement.stored_bytes(), placement.owned_bytes());
  }
  for (const Weight& weight : request.graph.weights) {
    if (!weight.is_matrix()) bytes_ += weight.shape[0] * (weight.filter ? weight.shape[1] : 1) * sizeof(float);
  }
  require_memory(bytes_, "the model");
  auto* memory = memory_.reserve<std::byte>(owned_bytes);

  for (const Weight& weight : request.graph.weights) {
    vectors_.emplace_back();
    if (!weight.is_matrix()) vectors_.back() = co_await read_floats(request.tensors.at(weight.name));
  }
  uint64_t loaded_bytes = 0;
  for (const Placement& placement : placements) {
    matrices_.emplace(placement.slice, co_await load_matrix(placement, memory, pool));
    memory += placement.owned_bytes();
    loaded_bytes += placement.stored_bytes();
    if (request.progress) request.progress(loaded_bytes, stored_bytes);
  }
}

Task<Matrix> Weights::load_matrix(Placement placement, std::byte* memory, ThreadPool& pool) {
  const ByteSource& source = *placement.tensor->bytes;
  Matrix matrix{&format_of(placement.tensor->type), memory, static_cast<size_t>(placement.slice.rows),
                static_cast<size_t>(placement.tensor->shape[1]), placement.packed};
  const size_t row_bytes = matrix.row_bytes();
  const uint64_t offset = placement.slice.first_row * row_bytes;

  if (placement.packed) {
    const size_t piece_rows = round_up(divide_up(kPieceBytes, row_bytes), panel_outputs());
    Buffer piece;
    for (size_t row = 0; row < matrix.outputs; row += piece_rows) {
      const size_t rows = std::min(piece_rows, matrix.outputs - row);
      const std::span stored(piece.reserve<std::byte>(rows * row_bytes), rows * row_bytes);
      co_await source.read(offset + row * row_bytes, stored);
      pack({matrix.format, stored.data(), rows, matrix.inputs},
           memory + packed_bytes(*matrix.format, row, matrix.inputs), pool);
    }
  } else if (source.mapped().empty()) {
    co_await source.read(offset, {memory, matrix.outputs * row_bytes});
  } else {
    matrix.data = source.mapped().data() + offset;
    mappings_.push_back(placement.tensor->bytes);
  }
  co_return matrix;
}

const Matrix& Weights::matrix(const op::Linear& linear, uint32_t outputs) const {
  return matrices_.at({linear.matrix, linear.first_row, outputs});
}

const Matrix& Weights::table(const op::Embed& embed) const { return matrices_.at(tables_.at(embed.table)); }

}  // namespace weft::cpu
