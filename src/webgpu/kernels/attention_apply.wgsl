// Multiplies materialised probabilities by the values, on the grid of attention_tiles.
@import(attention_products)

var<storage> scores: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let tile = open_tile(group.x, group.y, group.z, thread);
  var sums: Sums;
  fetch_values(tile, thread, tile.range.x);
  for (var start = tile.range.x; start < tile.range.y; start += CHUNK) {
    workgroupBarrier();
    @unroll(r, ROWS) {
      let first = locate_scores(group.x, min(tile.first_row + own_row(thread, r), stream_rows() - 1u));
      @unroll(k, KEY_QUADS) {
        let quad = start / 4u + own_keys(thread, k);
        set_weights(thread, r, k, select(vec4f(), scores[first + min(quad, score_quads() - 1u)], quad < score_quads()));
      }
    }
    mix_chunk(tile, thread, start, &sums);
  }
  @unroll(r, ROWS) {
    let row = tile.first_row + own_row(thread, r);
    @unroll(c, COLUMN_QUADS) {
      let quad = own_columns(tile, thread, c);
      if (row < stream_rows() && quad < VALUE_OCTETS * 2u) { store_output(group.x, row, quad, sums[r][c]); }
    }
  }
}
