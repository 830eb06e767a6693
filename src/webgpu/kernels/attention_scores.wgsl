// Materialises a tile of scores as they are after `problem.stage`: 0 scaled, 1 capped, 2 masked.
@import(attention_products)

var<storage, read_write> scores: array<vec4u>;

fn staged_scores(query: Query, key: u32, dots: vec4f) -> vec4u {
  let scaled = dots * problem.scale;
  if (problem.stage < 2u) { return bitcast<vec4u>(select(capped(scaled), scaled, problem.stage == 0u)); }
  let bias = load_bias(query, key);
  let shown = visible(query, key) & (bias != vec4u(MINUS_INFINITY));
  return select(vec4u(MINUS_INFINITY), bitcast<vec4u>(capped(scaled) + bitcast<vec4f>(bias)), shown);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32) {
  var tile = open_tile(group.x, group.y, 0u, thread);
  tile.range = vec2u(0u, problem.key_count);
  tile.jump = groups.z * CHUNK;
  fetch_slice(tile, thread, group.z * CHUNK, 0u);
  for (var start = group.z * CHUNK; start < problem.key_count; start += tile.jump) {
    let dots = dot_chunk(tile, thread, start);
    @unroll(r, ROWS) {
      let row = own_row(thread, r);
      @unroll(k, KEY_QUADS) {
        let quad = start / 4u + own_keys(thread, k);
        if (tile.first_row + row < stream_rows() && quad < score_quads()) {
          let index = locate_scores(group.x, tile.first_row + row) + quad;
          scores[index] = staged_scores(tile_queries[row], quad * 4u, dots[r][k]);
        }
      }
    }
  }
}
