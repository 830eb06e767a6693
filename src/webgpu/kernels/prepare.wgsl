// Normalizes a row if asked to, and encodes it as a tiled product's operand: units of 32 bytes, ordered by tile of rows,
// then unit, then row. With tiles of one row and f32 units, that is an ordinary activation.
@import(numbers)
@import(totals)

var<storage> input: array<vec4f>;
@if(NORM) var<storage> norm_scale: array<vec4f>;
@if(NORM_BIAS) var<storage> norm_bias: array<vec4f>;
var<storage, read_write> operand: array<vec4u>;

const QUADS = UNITS * UNIT_QUADS;
alias Unit = array<vec4f, UNIT_QUADS>;
struct Normalizer { mean: f32, factor: f32 }

fn workgroup_sum(thread: u32, value: vec4f) -> vec4f {
  workgroupBarrier();
  set_term(0u, thread, value);
  fold_terms(thread);
  return total(0u);
}

fn normalizer(row: u32, thread: u32) -> Normalizer {
  var mean = 0.0;
  @if(CENTERED) {
    var sum = vec4f();
    for (var quad = thread; quad < QUADS; quad += THREADS) { sum += input[row * QUADS + quad]; }
    mean = sum_of(workgroup_sum(thread, sum)) / f32(WIDTH);
  }
  var squares = vec4f();
  for (var quad = thread; quad < QUADS; quad += THREADS) {
    let x = select(vec4f(), input[row * QUADS + quad] - mean, quad * 4u + vec4u(0u, 1u, 2u, 3u) < vec4u(WIDTH));
    squares += x * x;
  }
  return Normalizer(mean, inverseSqrt(sum_of(workgroup_sum(thread, squares)) / f32(WIDTH) + EPSILON));
}

fn load_unit(row: u32, unit: u32, norm: Normalizer) -> Unit {
  var values: Unit;
  @unroll(i, UNIT_QUADS) {
    let quad = unit * UNIT_QUADS + i;
    values[i] = input[row * QUADS + quad];
    @if(NORM) values[i] = (values[i] - norm.mean) * norm.factor * norm_scale[quad];
    @if(NORM_BIAS) values[i] += norm_bias[quad];
  }
  return values;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let row = group.x;
  var norm: Normalizer;
  @if(NORM) norm = normalizer(row, thread);

  var surveyed = vec4f();
  @if(SURVEY) {
    for (var unit = thread; unit < UNITS; unit += THREADS) { surveyed += survey(load_unit(row, unit, norm)); }
    surveyed = workgroup_sum(thread, surveyed);
  }
  for (var unit = thread; unit < UNITS; unit += THREADS) {
    let index = (row / TILE_ROWS * UNITS + unit) * TILE_ROWS + row % TILE_ROWS;
    encode(index, load_unit(row, unit, norm), surveyed);
  }
}
