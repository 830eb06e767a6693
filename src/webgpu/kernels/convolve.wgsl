// A causal convolution of four channels a thread. A state is the last TAPS - 1 inputs, the oldest first.
@import(batch)
@import(numbers)

var<storage> input: array<vec4f>;
var<storage> taps: array<f32>;
var<storage, read_write> states: array<vec4f>;
var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let quad = id.x;
  if (quad >= ROW_QUADS) { return; }
  let past = batch[id.y].past;
  let earlier_rows = batch[id.y].row.position - batch[past.run_start].row.position;

  var sum = vec4f();
  if (quad < QUADS) {
    @unroll(tap, TAPS) {
      // Counts through the loaded state and on into the run's rows.
      let index = earlier_rows + tap;
      var x = vec4f();
      if (index >= TAPS - 1u) {
        x = input[(past.run_start + index - (TAPS - 1u)) * ROW_QUADS + quad];
      } else if (past.load != NO_COPY) {
        x = states[(past.load * (TAPS - 1u) + index) * QUADS + quad];
      }
      let first = quad * 4u * TAPS + tap;
      sum += x * vec4f(taps[first], taps[first + TAPS], taps[first + 2u * TAPS], taps[first + 3u * TAPS]);
      if (tap > 0u && past.store != NO_COPY) { states[(past.store * (TAPS - 1u) + tap - 1u) * QUADS + quad] = x; }
    }
  }
  @if(SILU) sum *= sigmoid(sum);
  output[id.y * ROW_QUADS + quad] = sum;
}
