// Merges the splits that attention_rows wrote for a head.
@import(attention_output)

var<storage> partials: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) quad: u32) {
  const STRIDE = THREADS + 1u;
  let first = (group.y * HEADS + group.x) * SPLITS * STRIDE;
  var peak = partials[first + THREADS].x;
  @unroll(split, SPLITS) { peak = max(peak, partials[first + split * STRIDE + THREADS].x); }

  var sum = vec4f();
  var weight_sum = 0.0;
  @unroll(split, SPLITS) {
    let state = partials[first + split * STRIDE + THREADS];
    let fade = exp2(state.x - peak);
    sum += partials[first + split * STRIDE + quad] * fade;
    weight_sum += state.y * fade;
  }
  store_output(group.y, group.x, quad, sum / weight_sum);
}
