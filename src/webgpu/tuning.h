#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "formats/format.h"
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
  uint32_t slices = 1;             // not for f16
  MatrixShape matrix;              // for f16
};

// Every choice of kernel and size, as pure functions of shape and capabilities. Those of attention are in
// attention_tuning.h.
class Tuning {
 public:
  // `overrides` is "name=value,...", for measuring alternatives. The names are listed in tuning.cpp.
  Tuning(Capabilities capabilities, std::string_view overrides);

  const Capabilities& capabilities() const { return capabilities_; }

  // Whether to multiply weights of this type by packed dot products.
  bool packs(TensorType type) const;
  RowsTuning product_rows(const ProductShape& shape) const;
  Operand operand(TensorType type, uint32_t octets) const;
  TileTuning product_tiles(const ProductShape& shape, Operand operand) const;

  // The override of this name, or else `chosen`.
  uint32_t value(std::string_view name, uint32_t chosen) const;

 private:
  void parse(std::string_view overrides);

  Capabilities capabilities_;
  std::map<std::string, uint32_t, std::less<>> overrides_;
};

}  // namespace weft::gpu
