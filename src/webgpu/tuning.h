#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "formats/format.h"
#include "graph/graph.h"
#include "webgpu/device.h"

namespace weft::gpu {

// Steps of up to this many rows are bound by reading weights and use product_rows; longer ones use tiles.
inline constexpr uint32_t kMaxFewRows = 16;

// Steps are padded to these sizes, which bounds the number of plans and lets tiles ignore edges.
uint32_t padded_rows(uint32_t rows);

struct ProductShape {
  uint32_t rows;
  uint32_t quads;
  uint32_t octets;
};

// The names in these structs are the constants of the kernels, in lower case.
struct RowsTuning {
  uint32_t rows, lanes, teams, quads, depth;
};

enum class Operand : uint8_t { f32, int8, f16 };

struct TileTuning {
  uint32_t tile_rows, tile_quads, step;
  uint32_t part_rows, part_quads;  // of one thread, or for f16 of one subgroup
  MatrixShape matrix;              // for f16
};

struct AttentionRowsTuning {
  uint32_t group_heads, teams, depth;
};

struct AttentionTileTuning {
  uint32_t teams;  // 0 if no tile fits in workgroup memory
  uint32_t thread_keys;
};

// Every choice of kernel and size, as pure functions of shape and capabilities.
class Tuning {
 public:
  // `overrides` is "name=value,...", for measuring alternatives. The names are listed in tuning.cpp.
  Tuning(Capabilities capabilities, std::string_view overrides);

  const Capabilities& capabilities() const { return capabilities_; }

  RowsTuning product_rows(const ProductShape& shape) const;
  Operand operand(TensorType type, uint32_t octets) const;
  TileTuning product_tiles(const ProductShape& shape, Operand operand) const;
  // Into how many parts the keys are cut, for steps that attend row by row.
  uint32_t attention_splits(const op::Attention& attention, uint32_t rows, uint32_t keys) const;
  AttentionRowsTuning attention_rows(const op::Attention& attention, uint32_t rows, uint32_t splits) const;
  AttentionTileTuning attention_tiles(const op::Attention& attention, uint32_t rows) const;

 private:
  void parse(std::string_view overrides);
  uint32_t value(std::string_view name, uint32_t chosen) const;

  Capabilities capabilities_;
  std::map<std::string, uint32_t, std::less<>> overrides_;
};

}  // namespace weft::gpu
