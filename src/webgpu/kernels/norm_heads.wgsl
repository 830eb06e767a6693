// Normalizes each of attention's heads, a quad a thread, and hands it to emit_heads.
@import(numbers)
@import(totals)

var<storage> input: array<vec4f>;
var<storage> query_scale: array<f32>;
var<storage> key_scale: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let row = group.y;
  let quad = group.x * HEAD_QUADS + thread;
  let extras = load_extras(row, quad);
  var x = input[row * INPUT_QUADS + quad];
  set_term(0u, thread, x * x);

  let is_value = quad >= QUERY_QUADS + KEY_QUADS;
  if (!is_value) {
    @unroll(i, 4) {
      // The product's rows were interleaved to make RoPE's pairs adjacent, but the scales were not.
      var index = thread * 4u + i;
      index = select(index, index / 2u + index % 2u * HALVES, index < 2u * HALVES);
      x[i] *= select(key_scale[index], query_scale[index], quad < QUERY_QUADS);
    }
  }
  fold_terms(thread);
  if (NORM_VALUES || !is_value) { x *= inverseSqrt(sum_of(total(0u)) / f32(WIDTH) + EPSILON); }
  emit(row, quad, x, extras);
}
