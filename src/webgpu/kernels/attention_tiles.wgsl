// Flash attention in f32. A workgroup takes a tile of a stream's rows, a block of the values' columns, and every
// SPLITS-th chunk of keys. A team agrees on its peaks by shuffles if it fits in a subgroup, and else by atomics.
@if(SHUFFLES) enable subgroups;
@import(attention_products)
@import(attention_finish)

@if(!SHUFFLES) var<workgroup> peaks: array<atomic<u32>, TILE_ROWS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32) {
  // The tiles that see the most keys start first.
  let tile = open_tile(group.x, groups.y - 1u - group.y, group.z / SPLITS, thread);
  let split = group.z % SPLITS;
  @if(!SHUFFLES) for (var row = thread; row < TILE_ROWS; row += THREADS) {
    atomicStore(&peaks[row], to_ordered(NO_PEAK));
  }
  fetch_slice(tile, thread, tile.range.x + split * CHUNK, 0u);
  fetch_values(tile, thread, tile.range.x + split * CHUNK);

  var sums: Sums;
  var totals: array<f32, ROWS>;
  var peak: array<f32, ROWS>;
  @unroll(r, ROWS) { peak[r] = NO_PEAK; }

  for (var start = tile.range.x + split * CHUNK; start < tile.range.y; start += tile.jump) {
    var scores = dot_chunk(tile, thread, start);
    var raised = peak;
    @unroll(r, ROWS) {
      @unroll(k, KEY_QUADS) {
        scores[r][k] = scores_of(tile_queries[own_row(thread, r)], start + own_keys(thread, k) * 4u, scores[r][k]);
        raised[r] = max(raised[r], highest(scores[r][k]));
      }
      @if(SHUFFLES) @unroll(bit, LANE_BITS) { raised[r] = max(raised[r], subgroupShuffleXor(raised[r], 1u << bit)); }
      @if(!SHUFFLES) if (raised[r] > peak[r]) { atomicMax(&peaks[own_row(thread, r)], to_ordered(raised[r])); }
    }
    workgroupBarrier();

    @unroll(r, ROWS) {
      @if(!SHUFFLES) raised[r] = from_ordered(atomicLoad(&peaks[own_row(thread, r)]));
      let fade = exp2(peak[r] - raised[r]);
      totals[r] *= fade;
      @unroll(c, COLUMN_QUADS) { sums[r][c] *= fade; }
      @unroll(k, KEY_QUADS) {
        let weights = exp2(scores[r][k] - raised[r]);
        totals[r] += sum_of(weights);
        set_weights(thread, r, k, weights);
      }
    }
    peak = raised;
    mix_chunk(tile, thread, start, &sums);
  }

  @if(SHUFFLES) @unroll(r, ROWS) {
    @unroll(bit, LANE_BITS) { totals[r] += subgroupShuffleXor(totals[r], 1u << bit); }
  }
  @if(!SHUFFLES) {
    workgroupBarrier();
    @unroll(r, ROWS) { set_weights(thread, r, 0u, vec4f(totals[r])); }
    workgroupBarrier();
    @unroll(r, ROWS) {
      totals[r] = 0.0;
      for (var lane = 0u; lane < LANES; lane++) { totals[r] += slices[own_row(thread, r) * WEIGHT_STRIDE + lane].x; }
    }
  }
  @unroll(r, ROWS) {
    let place = Place(group.x, groups.x, tile.first_row + own_row(thread, r), split);
    @unroll(c, COLUMN_QUADS) { finish(place, own_columns(tile, thread, c), sums[r][c], vec2f(peak[r], totals[r])); }
  }
}
