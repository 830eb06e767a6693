// The two f32 products of a tile of rows with a chunk of keys. Both pass through workgroup memory a slice at a time, so
// heads may have any size. A team of LANES threads takes ROWS rows; each thread scores KEY_QUADS x 4 of the keys, and
// sums COLUMN_QUADS x 4 columns of the values.
//
// The inner loops spell out their indices, since Chromium drops a bounds check only if it sees the whole sum.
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

// A thread's share of the next slice of each product, fetched early to hide the latency.
var<private> next_queries: array<QueryOctet, QUERY_LOADS>;
var<private> next_keys: array<Key, KEY_LOADS>;
var<private> next_values: array<Value, VALUE_LOADS>;

alias Dots = array<array<vec4f, KEY_QUADS>, ROWS>;
alias Sums = array<array<vec4f, COLUMN_QUADS>, ROWS>;

// `jump` is how many keys its chunks are apart.
struct Tile { stream: Stream, first_row: u32, first_octet: u32, range: vec2u, jump: u32 }

fn open_tile(stream_index: u32, tile_index: u32, column_block: u32, thread: u32) -> Tile {
  let stream = open_stream(stream_index);
  let first_row = tile_index * TILE_ROWS;
  for (var row = thread; row < TILE_ROWS; row += THREADS) { tile_queries[row] = query_at(stream, first_row + row); }
  workgroupBarrier();
  return Tile(stream, first_row, column_block * TILE_OCTETS, key_range(stream, first_row, TILE_ROWS), SPLITS * CHUNK);
}

// A thread's r-th row of the tile, k-th quad of the chunk, and c-th quad of the output.
fn own_row(thread: u32, r: u32) -> u32 { return r * TEAMS + thread / LANES % TEAMS; }
fn own_keys(thread: u32, k: u32) -> u32 { return k * LANES + thread % LANES; }
fn own_columns(tile: Tile, thread: u32, c: u32) -> u32 {
  let place = c * LANES + thread % LANES;
  return (tile.first_octet + place % TILE_OCTETS) * 2u + place / TILE_OCTETS;
}

// Keys past the tile's last repeat it, since what lies there may not be finite.
fn bounded(tile: Tile, key: u32) -> u32 {
  return min(key, max(tile.range.y, 1u) - 1u);
}

fn fetch_slice(tile: Tile, thread: u32, start: u32, first_octet: u32) {
  @unroll(i, QUERY_LOADS) {
    let job = thread % THREADS + i * THREADS;
    next_queries[i] = load_query(tile_queries[job / STEP % TILE_ROWS], first_octet + job % STEP);
  }
  @unroll(i, KEY_LOADS) {
    // The first keys of all quads come first, so that a team reads adjacent lines.
    let job = thread % THREADS + i * THREADS;
    let key = start + job / STEP % CHUNK_QUADS * 4u + job / STEP / CHUNK_QUADS % 4u;
    next_keys[i] = load_key(tile.stream, bounded(tile, key), first_octet + job % STEP);
  }
}

fn stage_slice(thread: u32, first_octet: u32) {
  @unroll(i, QUERY_LOADS) {
    let job = thread % THREADS + i * THREADS;
    if (job < TILE_ROWS * STEP) {
      let octet = padded_query(next_queries[i], first_octet + job % STEP);
      @unroll(part, 2) { slices[job / STEP * SLICE_STRIDE + job % STEP * 2u + part] = octet[part]; }
    }
  }
  @unroll(i, KEY_LOADS) {
    let job = thread % THREADS + i * THREADS;
    if (job < CHUNK * STEP) {
      let octet = key_values(next_keys[i]);
      @unroll(part, 2) { slices[(TILE_ROWS + job / STEP) * SLICE_STRIDE + job % STEP * 2u + part] = octet[part]; }
    }
  }
}

// The chunk's first slice must have been fetched. It leaves the next chunk's fetched.
fn dot_chunk(tile: Tile, thread: u32, start: u32) -> Dots {
  let lane = thread % LANES;
  let team = thread / LANES % TEAMS;
  var dots: Dots;
  for (var slice = 0u; slice < (KEY_OCTETS + STEP - 1u) / STEP; slice++) {
    workgroupBarrier();
    stage_slice(thread, slice * STEP);
    workgroupBarrier();
    let more = (slice + 1u) * STEP < KEY_OCTETS;
    fetch_slice(tile, thread, start + select(tile.jump, 0u, more), select(0u, (slice + 1u) * STEP, more));
    for (var run = 0u; run < STEP * 2u / DOT_RUN; run++) {
      @unroll(u, DOT_RUN) {
        let quad = run * DOT_RUN + u;
        var keys: array<mat4x4f, KEY_QUADS>;
        @unroll(k, KEY_QUADS) {
          @unroll(i, 4) { keys[k][i] = slices[(TILE_ROWS + i * CHUNK_QUADS + k * LANES + lane) * SLICE_STRIDE + quad]; }
        }
        @unroll(r, ROWS) {
          let query = slices[(r * TEAMS + team) * SLICE_STRIDE + quad];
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
  let row = r % ROWS * TEAMS + thread / LANES % TEAMS;
  slices[row * WEIGHT_STRIDE + k % KEY_QUADS * LANES + thread % LANES] = weights;
}

fn fetch_values(tile: Tile, thread: u32, start: u32) {
  @unroll(i, VALUE_LOADS) {
    let job = thread % THREADS + i * THREADS;
    let key = start + job / TILE_OCTETS % VALUE_STEP;
    next_values[i] = load_value(tile.stream, bounded(tile, key), tile.first_octet + job % TILE_OCTETS);
  }
}

fn stage_values(thread: u32) {
  @unroll(i, VALUE_LOADS) {
    let job = thread % THREADS + i * THREADS;
    if (job < VALUE_STEP * TILE_OCTETS) {
      let octet = value_values(next_values[i]);
      @unroll(part, 2) {
        slices[VALUES + (job / TILE_OCTETS * 2u + part) * TILE_OCTETS + job % TILE_OCTETS] = octet[part];
      }
    }
  }
}

// Adds the chunk's values, by the weights that were set after the last barrier. It fetches as `dot_chunk` does.
fn mix_chunk(tile: Tile, thread: u32, start: u32, sums: ptr<function, Sums>) {
  let lane = thread % LANES;
  let team = thread / LANES % TEAMS;
  for (var slice = 0u; slice < CHUNK / VALUE_STEP; slice++) {
    if (slice > 0u) { workgroupBarrier(); }
    stage_values(thread);
    workgroupBarrier();
    let done = (slice + 1u) * VALUE_STEP;
    fetch_values(tile, thread, start + select(tile.jump, done, done < CHUNK));
    for (var run = 0u; run < VALUE_STEP / 4u / MIX_RUN; run++) {
      @unroll(u, MIX_RUN) {
        let quad = run * MIX_RUN + u;
        var weights: array<vec4f, ROWS>;
        @unroll(r, ROWS) { weights[r] = slices[(r * TEAMS + team) * WEIGHT_STRIDE + slice * (VALUE_STEP / 4u) + quad]; }
        @unroll(i, 4) {
          @unroll(c, COLUMN_QUADS) {
            let value = slices[VALUES + (quad * 4u + i) * TILE_OCTETS * 2u + c * LANES + lane];
            @unroll(r, ROWS) { (*sums)[r][c] = fma(value, vec4f(weights[r][i]), (*sums)[r][c]); }
          }
        }
      }
    }
  }
}
