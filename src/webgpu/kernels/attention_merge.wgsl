// Merges the states that a row's splits left.
@import(attention_state)

var<storage> partials: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32) {
  let quad = group.z * THREADS + thread;
  if (quad >= VALUE_OCTETS * 2u) { return; }
  let first = state_index(Place(group.x, groups.x, group.y, 0u));
  var peak = NO_PEAK;
  @unroll(split, SPLITS) { peak = max(peak, partials[first + split * STATE_QUADS].x); }

  var sums = vec4f();
  var total = 0.0;
  @unroll(split, SPLITS) {
    let state = partials[first + split * STATE_QUADS];
    let fade = exp2(state.x - peak);
    sums += partials[first + split * STATE_QUADS + 1u + quad] * fade;
    total += state.y * fade;
  }
  store_output(group.x, group.y, quad, normalized(sums, total));
}
