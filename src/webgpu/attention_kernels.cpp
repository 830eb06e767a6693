#include "webgpu/attention_kernels.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace weft::gpu {
namespace {

uint32_t log2_of(uint32_t power) { return static_cast<uint32_t>(std::countr_zero(power)); }

Launch launch_of(std::string_view kernel, const AttentionShape& shape, uint32_t threads,
                 std::array<uint32_t, 2> tiles_and_blocks) {
  return {{"attention"},
          {{kernel}, {{"THREADS", threads}, {"KEY_OCTETS", shape.key_octets}, {"VALUE_OCTETS", shape.value_octets}}},
          {},
          {shape.streams, tiles_and_blocks[0], tiles_and_blocks[1]}};
}

Launch rows_launch(const AttentionShape& shape, const AttentionRowsTuning& t) {
  return launch_of("attention_rows", shape, t.teams * t.lanes, {divide_up(shape.rows, t.rows), 1})
      .sum(t.lanes * 2 + 1, t.teams)
      .set({{"ROWS", t.rows}, {"LANES", t.lanes}, {"DEPTH", t.depth}});
}

Launch matrices_launch(const AttentionShape& shape, const AttentionMatrixTuning& t) {
  const auto [m, n, k] = t.matrix;
  const uint32_t threads = t.tile_rows() * t.lanes;
  return launch_of("attention_matrices", shape, threads,
                   {divide_up(shape.rows, t.tile_rows()), divide_up(shape.value_octets, t.tile_octets)})
      .set({{"M", m},
            {"N", n},
            {"K", k},
            {"DOWN", t.down},
            {"ACROSS", t.tile_octets * 8 / n},
            {"LANES", t.lanes},
            {"LANE_BITS", log2_of(t.lanes)},
            {"THREAD_QUADS", t.thread_quads},
            {"THREAD_OCTETS", t.thread_quads / 2},
            {"PARTS", t.parts},
            {"PART_STEPS", t.part_octets * 8 / k},
            {"KEY_STEPS", t.key_octets() * 8 / k},
            {"CHUNK_STEPS", t.chunk() / k},
            {"CHUNK_ACROSS", t.chunk() / n},
            {"STRIPS", divide_up(t.tile_octets * 8, t.chunk())},
            {"QUERY_LOADS", divide_up(t.tile_rows() * t.part_octets, threads)},
            {"KEY_LOADS", divide_up(t.chunk() * t.key_octets(), threads)},
            {"VALUE_LOADS", divide_up(t.chunk() * t.tile_octets, threads)}});
}

Launch unsplit_launch(const Tuning& tuning, const AttentionShape& shape, AttentionKernel kernel, uint32_t splits) {
  if (kernel == AttentionKernel::rows) return rows_launch(shape, attention_rows(tuning, shape, splits));
  if (kernel == AttentionKernel::matrices) return matrices_launch(shape, attention_matrices(tuning, shape));
  return products_launch(tuning, shape, "attention_tiles").set({{"SHUFFLES", kernel != AttentionKernel::tiles}});
}

}  // namespace

Launch products_launch(const Tuning& tuning, const AttentionShape& shape, std::string_view kernel) {
  const AttentionTileTuning t = attention_tiles(tuning, shape);
  const uint32_t threads = t.teams * t.lanes;
  return launch_of(kernel, shape, threads,
                   {divide_up(shape.rows, t.tile_rows()), divide_up(shape.value_octets, t.tile_octets())})
      .set({{"ROWS", t.rows},
            {"LANES", t.lanes},
            {"LANE_BITS", log2_of(t.lanes)},
            {"KEY_QUADS", t.key_quads},
            {"COLUMN_QUADS", t.column_quads},
            {"STEP", t.step},
            {"VALUE_STEP", t.value_step},
            {"DOT_RUN", largest_divisor(t.step * 2, t.run)},
            {"MIX_RUN", largest_divisor(t.value_step / 4, t.run)},
            {"QUERY_LOADS", divide_up(t.tile_rows() * t.step, threads)},
            {"KEY_LOADS", divide_up(t.chunk() * t.step, threads)},
            {"VALUE_LOADS", divide_up(t.value_step * t.tile_octets(), threads)}});
}

Launch attention_launch(const Tuning& tuning, const AttentionShape& shape, AttentionKernel kernel, uint32_t splits) {
  Launch launch = unsplit_launch(tuning, shape, kernel, splits);
  launch.workgroups[2] *= splits;
  return launch.set({{"SPLITS", splits}, {"SPLIT", splits > 1}});
}

Launch merge_launch(const AttentionShape& shape, uint32_t splits) {
  const uint32_t quads = shape.value_octets * 2;
  const uint32_t threads = std::min(quads, 128U);
  Launch launch = launch_of("attention_merge", shape, threads, {shape.rows, divide_up(quads, threads)});
  launch.cost = {"attention merge", partial_bytes(shape, splits)};
  return launch.set({{"SPLITS", splits}});
}

uint64_t partial_bytes(const AttentionShape& shape, uint32_t splits) {
  return uint64_t{shape.streams} * shape.rows * splits * (shape.value_octets * 2 + 1) * 16;
}

}  // namespace weft::gpu
