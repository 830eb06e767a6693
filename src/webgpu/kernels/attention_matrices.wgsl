// Flash attention on subgroup matrices: f16 operands, f32 scores and sums. The grid is that of attention_tiles. A
// subgroup keeps the queries and the sums of DOWN x M rows; LANES threads share a row's softmax.
//
// A matrix's rows cannot be scaled where they are, so a row's peak is raised only when a weight would leave f16's
// range. That is rare, and only then do the sums pass through workgroup memory to be faded.
enable f16;
enable subgroups;
enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
@import(attention)
@import(attention_finish)

alias Left = subgroup_matrix_left<f16, K, M>;
alias Right = subgroup_matrix_right<f16, N, K>;
alias Result = subgroup_matrix_result<f32, N, M>;

const HEADROOM = 15.0;
const TILE_ROWS = THREADS / LANES;
const SUBGROUPS = TILE_ROWS / (DOWN * M);
const CHUNK_QUADS = LANES * THREAD_QUADS;
const CHUNK = CHUNK_QUADS * 4u;
const TILE_OCTETS = ACROSS * N / 8u;
const PART_OCTETS = PART_STEPS * K / 8u;
const DEPTH_OCTETS = PARTS * PART_OCTETS;
const KEY_STRIDE = DEPTH_OCTETS + 1u;  // odd strides spread over memory banks
const VALUE_STRIDE = TILE_OCTETS + 1u;
const SEGMENT = THREAD_QUADS + 1u;
const ROW_STRIDE = LANES * SEGMENT;
const SEGMENTS = CHUNK * max(KEY_STRIDE, VALUE_STRIDE);

// A chunk's keys or values, then a segment for each thread: its scores, which its weights overwrite. The queries pass
// through first, in PARTS, and the sums last, a strip of CHUNK columns at a time.
var<workgroup> tile: array<vec4u, max(SEGMENTS + THREADS * SEGMENT, TILE_ROWS * (PART_OCTETS + 1u))>;
var<workgroup> faded_until: atomic<u32>;  // the end of the last chunk in which a peak was raised

alias Keys = array<Key, KEY_LOADS>;
alias Values = array<Value, VALUE_LOADS>;
alias Sums = array<array<Result, ACROSS>, DOWN>;
alias Scores = array<vec4f, THREAD_QUADS>;

fn score_index(row: u32, quad: u32) -> u32 {
  return SEGMENTS + row * ROW_STRIDE + quad + quad / THREAD_QUADS;
}

fn fetch_keys(stream: Stream, thread: u32, start: u32, last: u32) -> Keys {
  var keys: Keys;
  @unroll(i, KEY_LOADS) {
    let job = thread + i * THREADS;
    keys[i] = load_key(stream, min(start + job / DEPTH_OCTETS, last), job % DEPTH_OCTETS);
  }
  return keys;
}

fn fetch_values(stream: Stream, thread: u32, keys: vec2u, first_octet: u32) -> Values {
  var values: Values;
  @unroll(i, VALUE_LOADS) {
    let job = thread + i * THREADS;
    values[i] = load_value(stream, min(keys.x + job / TILE_OCTETS, keys.y), first_octet + job % TILE_OCTETS);
  }
  return values;
}

fn stage(job: u32, lines: u32, octets: u32, halves: vec4u) {
  if (lines * octets % THREADS == 0u || job < lines * octets) { tile[job + job / octets] = halves; }
}

fn stage_queries(stream: Stream, first_row: u32, thread: u32, first_octet: u32) {
  @unroll(i, QUERY_LOADS) {
    let job = thread + i * THREADS;
    let octet = first_octet + job % PART_OCTETS;
    let values = padded_query(load_query(query_at(stream, first_row + job / PART_OCTETS), octet), octet);
    stage(job, TILE_ROWS, PART_OCTETS, vec4u(pack_halves(values[0]), pack_halves(values[1])));
  }
}

fn read_scores(query: Query, thread: u32, start: u32) -> Scores {
  let key = start + thread % LANES * THREAD_QUADS * 4u;
  var scores: Scores;
  @unroll(i, THREAD_QUADS) {
    scores[i] = adjust(query, key + i * 4u, bitcast<vec4f>(tile[SEGMENTS + thread % THREADS * SEGMENT + i]));
  }
  if (key < query.first || key + THREAD_QUADS * 4u > query.end) {
    @unroll(i, THREAD_QUADS) { scores[i] = select(vec4f(HIDDEN), scores[i], visible(query, key + i * 4u)); }
  }
  return scores;
}

fn store_strip(sums: ptr<function, Sums>, band: u32, strip: u32) {
  @unroll(j, ACROSS) {
    if (j / CHUNK_ACROSS == strip) {
      @unroll(i, DOWN) {
        let index = score_index(band + i * M, j % CHUNK_ACROSS * N / 4u);
        subgroupMatrixStore<row_major>(&tile, index, (*sums)[i][j], ROW_STRIDE);
      }
    }
  }
}

fn load_strip(sums: ptr<function, Sums>, band: u32, strip: u32) {
  @unroll(j, ACROSS) {
    if (j / CHUNK_ACROSS == strip) {
      @unroll(i, DOWN) {
        let index = score_index(band + i * M, j % CHUNK_ACROSS * N / 4u);
        (*sums)[i][j] = subgroupMatrixLoad<Result, row_major>(&tile, index, ROW_STRIDE);
      }
    }
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32, @builtin(subgroup_id) subgroup: u32) {
  let stream = open_stream(group.x);
  let first_row = (groups.y - 1u - group.y) * TILE_ROWS;
  let first_octet = group.z / SPLITS * TILE_OCTETS;
  let split = group.z % SPLITS;
  let range = key_range(stream, first_row, TILE_ROWS);
  let last = max(range.y, 1u) - 1u;
  let query = query_at(stream, first_row + thread / LANES);
  // THREADS allows for the widest subgroups. With narrower ones the surplus repeat the work and store nothing.
  let band = subgroup % SUBGROUPS * DOWN * M;
  let stores = subgroup < SUBGROUPS;

  var keys = fetch_keys(stream, thread, range.x + split * CHUNK, last);
  if (thread == 0u) { atomicStore(&faded_until, 0u); }
  var lefts: array<array<Left, KEY_STEPS>, DOWN>;
  @unroll(part, PARTS) {
    stage_queries(stream, first_row, thread, part * PART_OCTETS);
    workgroupBarrier();
    @unroll(i, DOWN) {
      @unroll(k, PART_STEPS) {
        let index = (band + i * M) * (PART_OCTETS + 1u) + k * K / 8u;
        lefts[i][part * PART_STEPS + k] = subgroupMatrixLoad<Left, row_major>(&tile, index, PART_OCTETS + 1u);
      }
    }
    workgroupBarrier();
  }

  var sums: Sums;
  var peak = NO_PEAK;
  var total = 0.0;
  for (var start = range.x + split * CHUNK; start < range.y; start += SPLITS * CHUNK) {
    @unroll(i, KEY_LOADS) { stage(thread + i * THREADS, CHUNK, DEPTH_OCTETS, key_halves(keys[i])); }
    workgroupBarrier();
    let values = fetch_values(stream, thread, vec2u(start, last), first_octet);

    var dots: array<array<Result, CHUNK_ACROSS>, DOWN>;
    @unroll(i, DOWN) {
      @unroll(j, CHUNK_ACROSS) { dots[i][j] = Result(0.0); }
    }
    @unroll(k, KEY_STEPS) {
      @unroll(j, CHUNK_ACROSS) {
        let right = subgroupMatrixLoad<Right, col_major>(&tile, j * N * KEY_STRIDE + k * K / 8u, KEY_STRIDE);
        @unroll(i, DOWN) { dots[i][j] = subgroupMatrixMultiplyAccumulate(lefts[i][k], right, dots[i][j]); }
      }
    }
    @unroll(i, DOWN) {
      @unroll(j, CHUNK_ACROSS) {
        const FIRST = SEGMENTS + j * N / 4u + j * N / 4u / THREAD_QUADS;
        if (stores) {
          subgroupMatrixStore<row_major>(&tile, FIRST + (band + i * M) * ROW_STRIDE, dots[i][j], ROW_STRIDE);
        }
      }
    }
    workgroupBarrier();
    @unroll(i, VALUE_LOADS) { stage(thread + i * THREADS, CHUNK, TILE_OCTETS, value_halves(values[i])); }
    keys = fetch_keys(stream, thread, start + SPLITS * CHUNK, last);

    let scores = read_scores(query, thread, start);
    var top = HIDDEN;
    @unroll(i, THREAD_QUADS) { top = max(top, highest(scores[i])); }
    @unroll(bit, LANE_BITS) { top = max(top, subgroupShuffleXor(top, 1u << bit)); }
    var fade = 1.0;
    if (top - peak > HEADROOM) {
      if (peak > NO_PEAK) { atomicStore(&faded_until, start + CHUNK); }
      fade = exp2(peak - top);
      total *= fade;
      peak = top;
    }
    var weights: array<vec4u, THREAD_OCTETS>;
    @unroll(i, THREAD_OCTETS) {
      let octet = mat2x4f(exp2(scores[i * 2u] - peak), exp2(scores[i * 2u + 1u] - peak));
      total += sum_of(octet[0] + octet[1]);
      weights[i] = vec4u(pack_halves(octet[0]), pack_halves(octet[1]));
      tile[SEGMENTS + thread * SEGMENT + i] = weights[i];
    }

    if (workgroupUniformLoad(&faded_until) == start + CHUNK) {
      for (var strip = 0u; strip < STRIPS; strip++) {
        if (stores) { store_strip(&sums, band, strip); }
        workgroupBarrier();
        for (var index = SEGMENTS + thread * SEGMENT; index < SEGMENTS + thread * SEGMENT + THREAD_QUADS; index++) {
          tile[index] = bitcast<vec4u>(bitcast<vec4f>(tile[index]) * fade);
        }
        workgroupBarrier();
        load_strip(&sums, band, strip);
        workgroupBarrier();
      }
      @unroll(i, THREAD_OCTETS) { tile[SEGMENTS + thread * SEGMENT + i] = weights[i]; }
      workgroupBarrier();
    }

    @unroll(k, CHUNK_STEPS) {
      var left: array<Left, DOWN>;
      const FIRST = SEGMENTS + k * K / 4u / THREAD_QUADS * SEGMENT + k * K / 4u % THREAD_QUADS / 2u;
      @unroll(i, DOWN) {
        left[i] = subgroupMatrixLoad<Left, row_major>(&tile, FIRST + (band + i * M) * ROW_STRIDE, ROW_STRIDE);
      }
      @unroll(j, ACROSS) {
        let right = subgroupMatrixLoad<Right, row_major>(&tile, k * K * VALUE_STRIDE + j * N / 8u, VALUE_STRIDE);
        @unroll(i, DOWN) { sums[i][j] = subgroupMatrixMultiplyAccumulate(left[i], right, sums[i][j]); }
      }
    }
    workgroupBarrier();
  }

  // The last quad of a row is padding, and carries its state to whichever threads write it out.
  @unroll(bit, LANE_BITS) { total += subgroupShuffleXor(total, 1u << bit); }
  tile[SEGMENTS + thread * SEGMENT + THREAD_QUADS] = bitcast<vec4u>(vec4f(peak, total, 0.0, 0.0));
  for (var strip = 0u; strip < STRIPS; strip++) {
    if (stores) { store_strip(&sums, band, strip); }
    workgroupBarrier();
    for (var job = thread; job < TILE_ROWS * CHUNK_QUADS; job += THREADS) {
      let row = job / CHUNK_QUADS;
      let quad = strip * CHUNK_QUADS + job % CHUNK_QUADS;
      let values = bitcast<vec4f>(tile[score_index(row, job % CHUNK_QUADS)]);
      let state = bitcast<vec4f>(tile[SEGMENTS + row * ROW_STRIDE + THREAD_QUADS]).xy;
      if (quad < TILE_OCTETS * 2u) {
        finish(Place(group.x, groups.x, first_row + row, split), first_octet * 2u + quad, values, state);
      }
    }
    workgroupBarrier();
  }
}
