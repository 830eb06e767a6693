// The two f32 products of a tile of rows with a chunk of keys. Both pass through workgroup memory a slice at a time, so
// heads may have any size. A team of LANES threads takes ROWS rows; each thread scores KEY_QUADS x 4 of the keys, and
// sums COLUMN_QUADS x 4 columns of the values.
@import(attention)

const TEAMS = THREADS / LANES;
const TILE_ROWS = TEAMS * ROWS;
const CHUNK_QUADS = LANES * KEY_QUADS;
const CHUNK = CHUNK_QUADS * 4u;
const TILE_OCTETS = LANES * COLUMN_QUADS / 2u;
const SLICE_STRIDE = STEP * 2u + 1u;  // odd strides spread over memory banks
const WEIGHT_STRIDE = CHUNK_QUADS + 1u;
const VALUES = TILE_ROWS * WEIGHT_STRIDE;

// STEP octets of the queries and the keys; then the weights and the values of VALUE_STEP keys.
var<workgroup> slices: array<vec4f, max((TILE_ROWS + CHUNK) * SLICE_STRIDE, VALUES + VALUE_STEP * TILE_OCTETS * 2u)>;
var<workgroup> tile_queries: array<Query, TILE_ROWS>;

alias Dots = array<array<vec4f, KEY_QUADS>, ROWS>;
alias Sums = array<array<vec4f, COLUMN_QUADS>, ROWS>;

struct Tile { stream: Stream, first_row: u32, first_octet: u32, range: vec2u }

// `tile_queries` is ready after the next barrier.
fn open_tile(stream_index: u32, tile_index: u32, column_block: u32, thread: u32) -> Tile {
  let stream = open_stream(stream_index);
  let first_row = tile_index * TILE_ROWS;
  for (var row = thread; row < TILE_ROWS; row += THREADS) { tile_queries[row] = query_at(stream, first_row + row); }
  return Tile(stream, first_row, column_block * TILE_OCTETS, key_range(stream, first_row, TILE_ROWS));
}

// A thread's r-th row of the tile, k-th quad of the chunk, and c-th quad of the output.
fn own_row(thread: u32, r: u32) -> u32 { return r * TEAMS + thread / LANES % TEAMS; }
fn own_keys(thread: u32, k: u32) -> u32 { return k * LANES + thread % LANES; }
fn own_columns(tile: Tile, thread: u32, c: u32) -> u32 {
  let place = c * LANES + thread % LANES;
  return (tile.first_octet + place % TILE_OCTETS) * 2u + place / TILE_OCTETS;
}

fn stage_slice(tile: Tile, thread: u32, start: u32, first_octet: u32) {
  var fetched_queries: array<mat2x4f, QUERY_LOADS>;
  var fetched_keys: array<Key, KEY_LOADS>;
  @unroll(i, QUERY_LOADS) {
    let job = thread + i * THREADS;
    fetched_queries[i] = load_query(tile_queries[job / STEP % TILE_ROWS], first_octet + job % STEP);
  }
  @unroll(i, KEY_LOADS) {
    // The first keys of all quads come first, so that a team reads adjacent lines.
    let job = thread + i * THREADS;
    let key = start + job / STEP % CHUNK_QUADS * 4u + job / STEP / CHUNK_QUADS;
    fetched_keys[i] = load_key(tile.stream, min(key, tile.range.y - 1u), first_octet + job % STEP);
  }
  workgroupBarrier();
  @unroll(i, QUERY_LOADS) { stage_octet(thread + i * THREADS, 0u, TILE_ROWS, fetched_queries[i]); }
  @unroll(i, KEY_LOADS) { stage_octet(thread + i * THREADS, TILE_ROWS, CHUNK, key_values(fetched_keys[i])); }
  workgroupBarrier();
}

fn stage_octet(job: u32, first_line: u32, lines: u32, octet: mat2x4f) {
  if (lines * STEP % THREADS == 0u || job < lines * STEP) {
    @unroll(part, 2) { slices[(first_line + job / STEP) * SLICE_STRIDE + job % STEP * 2u + part] = octet[part]; }
  }
}

fn dot_chunk(tile: Tile, thread: u32, start: u32) -> Dots {
  var dots: Dots;
  for (var first_octet = 0u; first_octet < KEY_OCTETS; first_octet += STEP) {
    stage_slice(tile, thread, start, first_octet);
    for (var run = 0u; run < STEP * 2u / DOT_RUN; run++) {
      @unroll(u, DOT_RUN) {
        let quad = run * DOT_RUN + u;
        var keys: array<mat4x4f, KEY_QUADS>;
        @unroll(k, KEY_QUADS) {
          @unroll(i, 4) { keys[k][i] = slices[(TILE_ROWS + i * CHUNK_QUADS + own_keys(thread, k)) * SLICE_STRIDE + quad]; }
        }
        @unroll(r, ROWS) {
          let query = slices[own_row(thread, r) * SLICE_STRIDE + quad];
          @unroll(k, KEY_QUADS) {
            let sum = dots[r][k];
            dots[r][k] = vec4f(add_dot(sum.x, query, keys[k][0]), add_dot(sum.y, query, keys[k][1]),
                               add_dot(sum.z, query, keys[k][2]), add_dot(sum.w, query, keys[k][3]));
          }
        }
      }
    }
  }
  return dots;
}

fn set_weights(thread: u32, r: u32, k: u32, weights: vec4f) {
  slices[own_row(thread, r) * WEIGHT_STRIDE + own_keys(thread, k)] = weights;
}

fn stage_values(tile: Tile, thread: u32, start: u32, after_others: bool) {
  var fetched: array<Value, VALUE_LOADS>;
  @unroll(i, VALUE_LOADS) {
    let job = thread + i * THREADS;
    let key = min(start + job / TILE_OCTETS, tile.range.y - 1u);
    fetched[i] = load_value(tile.stream, key, tile.first_octet + job % TILE_OCTETS);
  }
  if (after_others) { workgroupBarrier(); }
  @unroll(i, VALUE_LOADS) {
    let job = thread + i * THREADS;
    let octet = value_values(fetched[i]);
    if (VALUE_STEP * TILE_OCTETS % THREADS == 0u || job < VALUE_STEP * TILE_OCTETS) {
      @unroll(part, 2) { slices[VALUES + (job / TILE_OCTETS * 2u + part) * TILE_OCTETS + job % TILE_OCTETS] = octet[part]; }
    }
  }
  workgroupBarrier();
}

// Adds the chunk's values, by the weights that were set after the last barrier.
fn mix_chunk(tile: Tile, thread: u32, start: u32, sums: ptr<function, Sums>) {
  for (var slice = 0u; slice < CHUNK / VALUE_STEP; slice++) {
    stage_values(tile, thread, start + slice * VALUE_STEP, slice > 0u);
    for (var run = 0u; run < VALUE_STEP / 4u / MIX_RUN; run++) {
      @unroll(u, MIX_RUN) {
        let quad = run * MIX_RUN + u;
        var values: array<mat4x4f, COLUMN_QUADS>;
        @unroll(c, COLUMN_QUADS) {
          @unroll(i, 4) { values[c][i] = slices[VALUES + (quad * 4u + i) * TILE_OCTETS * 2u + c * LANES + thread % LANES]; }
        }
        @unroll(r, ROWS) {
          let w = slices[own_row(thread, r) * WEIGHT_STRIDE + slice * VALUE_STEP / 4u + quad];
          @unroll(c, COLUMN_QUADS) {
            let v = values[c];
            (*sums)[r][c] = fma(v[3], w.wwww, fma(v[2], w.zzzz, fma(v[1], w.yyyy, fma(v[0], w.xxxx, (*sums)[r][c]))));
          }
        }
      }
    }
  }
}
