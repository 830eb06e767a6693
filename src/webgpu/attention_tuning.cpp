#include "webgpu/attention_tuning.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

// The figures were measured on an H100. Software adapters get the smallest kernels, which they compile soonest.
namespace weft::gpu {
namespace {

// Enough workgroups to occupy a large GPU. Smaller ones lose little by getting as many.
constexpr uint32_t kFullWorkgroups = 512;
constexpr uint32_t kFullTiles = 256;
constexpr uint32_t kMaxRowOctets = 64;     // a thread for each
constexpr uint32_t kMaxMatrixOctets = 32;  // of the queries that a subgroup keeps in registers
constexpr uint32_t kMaxFewAttentionRows = 8;

uint64_t tiles_of(const AttentionShape& shape, uint32_t tile_rows) {
  return uint64_t{shape.streams} * divide_up(shape.rows, tile_rows);
}

uint32_t workgroup_bytes(const AttentionTileTuning& t) {
  const uint32_t scoring = (t.tile_rows() + t.chunk()) * (t.step * 2 + 1);
  const uint32_t mixing = t.tile_rows() * (t.chunk() / 4 + 1) + t.value_step * t.tile_octets() * 2;
  return 16 * std::max(scoring, mixing) + 20 * t.tile_rows() + 16;
}

uint32_t workgroup_bytes(const AttentionMatrixTuning& t, uint32_t key_octets) {
  const uint32_t chunk = t.chunk() * (std::max(key_octets, t.tile_octets) + 1);
  return 16 * std::max(chunk + t.tile_rows() * t.lanes * (t.thread_quads + 1), t.tile_rows() * (key_octets + 1)) + 16;
}

bool matrices_fit(const Tuning& tuning, const AttentionShape& shape) {
  const Capabilities& device = tuning.capabilities();
  if (!shape.halves || !device.subgroups || device.matrices.empty() || shape.key_octets > kMaxMatrixOctets) return false;
  const AttentionMatrixTuning t = attention_matrices(tuning, shape);
  const uint32_t threads = t.tile_rows() * t.lanes;
  const bool whole = t.matrix.n % 8 == 0 && t.matrix.k % 8 == 0 && 16 % t.matrix.n == 0 && 16 % t.matrix.k == 0;
  return whole && t.lanes <= device.min_subgroup_size && threads % device.max_subgroup_size == 0 &&
         threads <= device.workgroup_threads && workgroup_bytes(t, shape.key_octets) <= device.workgroup_bytes;
}

}  // namespace

bool can_attend(const Tuning& tuning, const AttentionShape& shape, AttentionKernel kernel) {
  const Capabilities& device = tuning.capabilities();
  if (kernel == AttentionKernel::rows) return std::max(shape.key_octets, shape.value_octets) <= kMaxRowOctets;
  if (kernel == AttentionKernel::matrices) return matrices_fit(tuning, shape);
  return kernel == AttentionKernel::tiles ||
         (device.subgroups && attention_tiles(tuning, shape).lanes <= device.min_subgroup_size);
}

AttentionKernel attention_kernel(const Tuning& tuning, const AttentionShape& shape) {
  using enum AttentionKernel;
  if (shape.rows <= kMaxFewAttentionRows && can_attend(tuning, shape, rows)) return rows;
  // The override caps the choice: 1 tiles, 2 with shuffles, 3 matrices.
  auto kernel = static_cast<AttentionKernel>(std::min(tuning.value("attention_kernel", 3), 3U));
  while (!can_attend(tuning, shape, kernel)) kernel = static_cast<AttentionKernel>(static_cast<int>(kernel) - 1);
  return kernel;
}

uint32_t attention_splits(const Tuning& tuning, const AttentionShape& shape, AttentionKernel kernel) {
  // Few distinct answers, because each is another kernel to compile.
  uint64_t splits = 1;
  if (tuning.capabilities().software) {
    splits = shape.keys > 256 ? 2 : 1;
  } else if (kernel == AttentionKernel::rows) {
    splits = std::min<uint64_t>(std::bit_ceil(kFullWorkgroups / tiles_of(shape, 1)), 16) * (shape.keys > 2048 ? 2 : 1);
    if (shape.keys <= 64) splits = 1;
  } else {
    const bool matrices = kernel == AttentionKernel::matrices;
    const uint32_t tile_rows =
        matrices ? attention_matrices(tuning, shape).tile_rows() : attention_tiles(tuning, shape).tile_rows();
    splits = std::bit_floor(std::min<uint64_t>(kFullWorkgroups / tiles_of(shape, tile_rows), shape.keys / 128));
  }
  return tuning.value("splits", static_cast<uint32_t>(std::clamp<uint64_t>(splits, 1, 32)));
}

AttentionRowsTuning attention_rows(const Tuning& tuning, const AttentionShape& shape, uint32_t splits) {
  const uint32_t lanes = std::max(shape.key_octets, shape.value_octets);
  const auto spare = static_cast<uint32_t>(std::clamp<uint64_t>(tiles_of(shape, 1) * splits / kFullWorkgroups, 1, 3));
  return {.rows = tuning.value("attention_rows", largest_divisor(shape.rows, spare)),
          .lanes = lanes,
          .teams = tuning.value("attention_teams", std::min(128 / lanes, 32U)),
          .depth = tuning.value("attention_depth", 1)};
}

AttentionTileTuning attention_tiles(const Tuning& tuning, const AttentionShape& shape) {
  const Capabilities& device = tuning.capabilities();
  const uint32_t quads = shape.value_octets * 2;
  AttentionTileTuning t{.rows = 2, .lanes = 4, .teams = 8, .key_quads = 1, .step = 2, .value_step = 8, .run = 1};
  if (!device.software) {
    t = {.rows = 4, .lanes = 16, .teams = 8, .key_quads = 1, .step = 5, .value_step = 32, .run = 2};
    if (quads <= 24 && quads != 16) t.lanes = 8;
    // Eight rows need more registers than small GPUs have. Those with this much workgroup memory have them.
    if (device.workgroup_bytes > 32768 && tiles_of(shape, 64) >= kFullTiles && shape.rows >= 64) t.rows = 8;
    if (shape.rows <= 16) t.rows = 2;
  }
  t.rows = tuning.value("attention_rows", t.rows);
  t.lanes = tuning.value("attention_lanes", t.lanes);
  t.teams = tuning.value("attention_teams", t.teams);
  t.key_quads = tuning.value("attention_keys", t.key_quads);
  const uint32_t blocks = divide_up(quads, t.lanes * tuning.value("attention_columns", t.rows > 4 ? 3 : 4));
  t.column_quads = divide_up(quads, t.lanes * blocks);
  t.step = largest_divisor(shape.key_octets, tuning.value("attention_step", t.step));
  t.value_step = 4 * largest_divisor(t.chunk() / 4, divide_up(tuning.value("attention_value_step", t.value_step), 4));
  t.run = tuning.value("attention_run", t.run);
  while (workgroup_bytes(t) > device.workgroup_bytes && t.value_step % 8 == 0) t.value_step /= 2;
  while (workgroup_bytes(t) > device.workgroup_bytes && t.step > 1) {
    t.step = largest_divisor(shape.key_octets, t.step - 1);
  }
  return t;
}

AttentionMatrixTuning attention_matrices(const Tuning& tuning, const AttentionShape& shape) {
  const Capabilities& device = tuning.capabilities();
  AttentionMatrixTuning t{};
  t.matrix = std::ranges::max(device.matrices, {}, [](MatrixShape m) { return m.m * m.n * m.k; });
  t.down = tuning.value("attention_rows", device.software ? 1 : divide_up(16U, t.matrix.m));
  t.lanes = tuning.value("attention_lanes", divide_up(device.max_subgroup_size, t.down * t.matrix.m));
  const uint32_t needed = divide_up(shape.rows, t.down * t.matrix.m);
  t.subgroups = tuning.value("attention_teams", device.software ? 2 : std::min(std::bit_ceil(needed), 4U));
  const uint32_t blocks = divide_up(shape.value_octets, tuning.value("attention_columns", 16));
  t.tile_octets = round_up(divide_up(shape.value_octets, blocks), 2);
  const uint32_t least_quads = std::max(t.matrix.n, t.matrix.k) / 4;
  const uint32_t chunk = tuning.value("attention_keys", device.software ? 16 : t.subgroups < 4 ? 32 : 64);
  t.thread_quads = round_up(divide_up(chunk, t.lanes * 4), least_quads);
  while (workgroup_bytes(t, shape.key_octets) > device.workgroup_bytes && t.thread_quads > least_quads) {
    t.thread_quads -= least_quads;
  }
  return t;
}

}  // namespace weft::gpu
