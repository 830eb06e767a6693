// An RMS norm that no product follows, of a row or of each of its heads; then a residual and a scale.
@import(numbers)
@import(totals)

var<storage> input: array<vec4f>;
@if(NORM_SCALE) var<storage> norm_scale: array<vec4f>;
@if(ADDEND) var<storage> addend: array<vec4f>;
@if(WEIGHTED) var<storage> weight: array<f32>;
var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let first = (group.y * HEADS + group.x) * QUADS;
  var scale = SCALE;
  @if(WEIGHTED) scale *= weight[0];

  // Everything is loaded before the barriers, so that memory is waited for once.
  var values: array<vec4f, LOADS>;
  var addends: array<vec4f, LOADS>;
  var squares = vec4f();
  @unroll(i, LOADS) {
    let quad = thread + i * THREADS;
    if (quad < QUADS) {
      values[i] = input[first + quad];
      squares += values[i] * values[i];
      @if(NORM_SCALE) values[i] *= norm_scale[quad];
      @if(ADDEND) addends[i] = addend[first + quad];
    }
  }
  set_term(0u, thread, squares);
  fold_terms(thread);
  let factor = inverseSqrt(sum_of(total(0u)) / f32(WIDTH) + EPSILON);
  @unroll(i, LOADS) {
    let quad = thread + i * THREADS;
    if (quad < QUADS) { output[first + quad] = (values[i] * factor + addends[i]) * scale; }
  }
}
