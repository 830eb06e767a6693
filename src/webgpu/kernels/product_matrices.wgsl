// The product for many rows on subgroup matrices. A workgroup stages STEP octets of a tile of inputs and of weights as
// f16, and each subgroup keeps DOWN x ACROSS matrices of f32 sums.
enable f16;
enable subgroups;
enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
@import(numbers)

var<storage> operand: array<vec4u>;
var<storage> operand_scales: array<f32>;

alias Left = subgroup_matrix_left<f16, K, M>;
alias Right = subgroup_matrix_right<f16, N, K>;
alias Result = subgroup_matrix_result<f32, N, M>;

const STRIDE = STEP + 1u;  // odd, to spread over memory banks
const WEIGHTS = TILE_ROWS * STRIDE;
const BANDS = TILE_ROWS / (DOWN * M);
const SUBGROUPS = BANDS * TILE_QUADS * 4u / (ACROSS * N);
const STRIP_STRIDE = TILE_QUADS + 2u;
const INPUT_JOBS = TILE_ROWS * STEP;
const WEIGHT_JOBS = TILE_QUADS * STEP;

// Inputs, then weights. At the end, the sums pass through it a strip at a time.
var<workgroup> tile: array<vec4u, max(WEIGHTS + TILE_QUADS * 4u * STRIDE, BANDS * M * STRIP_STRIDE)>;

// A step's share of the loads, issued a step early to hide their latency.
struct Fetched { inputs: array<vec4u, INPUT_LOADS>, weights: array<Piece, WEIGHT_LOADS> }

fn fetch(group: vec3u, thread: u32, octet: u32) -> Fetched {
  var fetched: Fetched;
  @unroll(i, INPUT_LOADS) {
    let job = (thread + i * THREADS) % INPUT_JOBS;
    fetched.inputs[i] = operand[(group.x * TILE_ROWS + job / STEP) * OCTETS + octet + job % STEP];
  }
  @unroll(i, WEIGHT_LOADS) {
    let job = (thread + i * THREADS) % WEIGHT_JOBS;
    fetched.weights[i] = load_piece(min(group.y * TILE_QUADS + job / STEP, SLAB_QUADS - 1u), octet + job % STEP);
  }
  return fetched;
}

fn stage(thread: u32, fetched: Fetched) {
  @unroll(i, INPUT_LOADS) {
    let job = thread + i * THREADS;
    if (INPUT_JOBS % THREADS == 0u || job < INPUT_JOBS) { tile[job / STEP * STRIDE + job % STEP] = fetched.inputs[i]; }
  }
  @unroll(i, WEIGHT_LOADS) {
    let job = thread + i * THREADS;
    if (WEIGHT_JOBS % THREADS == 0u || job < WEIGHT_JOBS) {
      @unroll(r, 4) {
        let w = piece_weights(fetched.weights[i], r);
        tile[WEIGHTS + (job / STEP * 4u + r) * STRIDE + job % STEP] = vec4u(pack_halves(w[0]), pack_halves(w[1]));
      }
    }
  }
}

// Emits the M rows that each band has put in the tile.
fn emit_strip(group: vec3u, thread: u32, strip: u32) {
  let quad = group.y * TILE_QUADS + thread % TILE_QUADS;
  if (quad >= SLAB_QUADS) { return; }
  var rows: array<u32, STRIP_LOADS>;
  var extras: array<Extras, STRIP_LOADS>;
  var scales: array<f32, STRIP_LOADS>;
  @unroll(i, STRIP_LOADS) {
    let line = (thread + i * THREADS) / TILE_QUADS % (BANDS * M);
    rows[i] = group.x * TILE_ROWS + (line / M * DOWN + strip) * M + line % M;
    extras[i] = load_extras(rows[i], FIRST_QUAD + quad);
    scales[i] = operand_scales[rows[i]];
  }
  @unroll(i, STRIP_LOADS) {
    let line = (thread + i * THREADS) / TILE_QUADS;
    if (line < BANDS * M) {
      let sums = bitcast<vec4f>(tile[line * STRIP_STRIDE + thread % TILE_QUADS]);
      emit(rows[i], FIRST_QUAD + quad, sums * scales[i], extras[i]);
    }
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32,
        @builtin(subgroup_id) subgroup: u32) {
  // THREADS allows for the widest subgroups. With narrower ones the surplus repeat the work and store nothing.
  let band = subgroup % BANDS;
  let column = subgroup % SUBGROUPS / BANDS * ACROSS * N;
  var sums: array<array<Result, ACROSS>, DOWN>;

  var fetched = fetch(group, thread, 0u);
  for (var start = 0u; start < OCTETS; start += STEP) {
    stage(thread, fetched);
    workgroupBarrier();
    fetched = fetch(group, thread, min(start + STEP, OCTETS - STEP));
    @unroll(k, STEP_MATRICES) {
      var right: array<Right, ACROSS>;
      @unroll(j, ACROSS) {
        right[j] = subgroupMatrixLoad<Right, col_major>(&tile, WEIGHTS + (column + j * N) * STRIDE + k * K / 8u, STRIDE);
      }
      @unroll(i, DOWN) {
        let left = subgroupMatrixLoad<Left, row_major>(&tile, (band * DOWN + i) * M * STRIDE + k * K / 8u, STRIDE);
        @unroll(j, ACROSS) { sums[i][j] = subgroupMatrixMultiplyAccumulate(left, right[j], sums[i][j]); }
      }
    }
    workgroupBarrier();
  }

  for (var strip = 0u; strip < DOWN; strip++) {
    @unroll(i, DOWN) {
      if (strip == i && subgroup < SUBGROUPS) {
        @unroll(j, ACROSS) {
          subgroupMatrixStore<row_major>(&tile, band * M * STRIP_STRIDE + (column + j * N) / 4u, sums[i][j], STRIP_STRIDE);
        }
      }
    }
    workgroupBarrier();
    emit_strip(group, thread, strip);
    workgroupBarrier();
  }
}
