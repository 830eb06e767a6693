// Ends a row: into the output, or if its keys are split among workgroups, into a state for attention_merge.
@if(SPLIT) var<storage, read_write> partials: array<vec4f>;

// `state` is (peak, total).
fn finish(place: Place, quad: u32, sums: vec4f, state: vec2f) {
  if (place.row >= stream_rows() || quad >= VALUE_OCTETS * 2u) { return; }
  @if(SPLIT) {
    partials[state_index(place) + 1u + quad] = sums;
    if (quad == 0u) { partials[state_index(place)] = vec4f(state, 0.0, 0.0); }
  }
  @if(!SPLIT) store_output(place.stream, place.row, quad, normalized(sums, state.y));
}
