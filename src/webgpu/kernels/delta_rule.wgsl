// Gated DeltaNet. The columns of a head's state are independent: a workgroup keeps COLUMNS of them in registers while
// it walks one sequence's rows, LANES threads to a column. The output follows from the old state, as
// S'q = decay * old'q + (k . q) * change, so a row needs one round of sums and one barrier.
@import(batch)
@import(numbers)

var<storage> input: array<vec4f>;
var<storage> gates: array<f32>;
var<storage> rates: array<f32>;
var<storage> offsets: array<f32>;
var<storage, read_write> states: array<vec4f>;
var<storage, read_write> output: array<f32>;

const COLUMNS = THREADS / LANES;
const HEAD_QUADS = LANES * QUADS;
const HEAD_SIZE = HEAD_QUADS * 4u;
const SLICES = HEAD_SIZE / COLUMNS;
const INPUT_QUADS = (2u * KEY_HEADS + VALUE_HEADS) * HEAD_QUADS;

// Rows use the two halves in turn.
var<workgroup> state_dots: array<vec2f, 2u * THREADS>;  // with the key and the query
var<workgroup> input_dots: array<vec4f, 2u * LANES>;    // k . k, q . q, k . q

struct Inputs { query: array<vec4f, QUADS>, key: array<vec4f, QUADS>, value: f32, a: f32, b: f32 }

fn load_inputs(row: u32, head: u32, lane: u32, column: u32) -> Inputs {
  var inputs: Inputs;
  let query = row * INPUT_QUADS + head % KEY_HEADS * HEAD_QUADS + lane * QUADS;
  @unroll(i, QUADS) {
    inputs.query[i] = input[query + i];
    inputs.key[i] = input[query + KEY_HEADS * HEAD_QUADS + i];
  }
  inputs.value = input[row * INPUT_QUADS + (2u * KEY_HEADS + head) * HEAD_QUADS + column / 4u][column % 4u];
  inputs.a = gates[row * 2u * GATES + head];
  inputs.b = gates[(row * 2u + 1u) * GATES + head];
  return inputs;
}

// WGSL's log is only accurate in absolute terms near 1, and slow decays depend on small values.
fn softplus(x: f32) -> f32 {
  let small = exp(-abs(x));
  return max(x, 0.0) + select(log(1.0 + small), small * (1.0 - small * (0.5 - small / 3.0)), small < 0.02);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let start = group.y;
  if (batch[start].past.run_start != start) { return; }
  let rows = arrayLength(&output) / (VALUE_HEADS * HEAD_SIZE);
  let head = group.x / SLICES;
  let lane = thread / COLUMNS;
  let column = group.x % SLICES * COLUMNS + thread % COLUMNS;
  let cell = group.x * QUADS * THREADS + thread;
  const COPY_QUADS = VALUE_HEADS * HEAD_SIZE * HEAD_QUADS;

  var state: array<vec4f, QUADS>;
  let load = batch[start].past.load;
  if (load != NO_COPY) {
    @unroll(i, QUADS) { state[i] = states[load * COPY_QUADS + cell + i * THREADS]; }
  }
  let rate = rates[head];
  let offset = offsets[head];
  var upcoming = load_inputs(start, head, lane, column);
  var result = 0.0;
  for (var row = start; row < rows && batch[row].past.run_start == start; row++) {
    // A row of padding repeats the last result.
    if (batch[row].row.position - batch[start].row.position == row - start) {
      let inputs = upcoming;
      upcoming = load_inputs(min(row + 1u, rows - 1u), head, lane, column);
      let side = row % 2u;
      var with_state = vec2f();
      @unroll(i, QUADS) {
        with_state.x = add_dot(with_state.x, state[i], inputs.key[i]);
        with_state.y = add_dot(with_state.y, state[i], inputs.query[i]);
      }
      state_dots[side * THREADS + thread] = with_state;
      var own = vec4f();
      @unroll(i, QUADS) {
        let key = inputs.key[i];
        let query = inputs.query[i];
        own += vec4f(dot(key, key), dot(query, query), dot(key, query), 0.0);
      }
      if (thread % COLUMNS == 0u) { input_dots[side * LANES + lane] = own; }
      let decay = exp(rate * softplus(inputs.a + offset));
      let strength = sigmoid(vec4f(inputs.b)).x;
      workgroupBarrier();

      with_state = vec2f();
      own = vec4f();
      @unroll(other, LANES) {
        with_state += state_dots[side * THREADS + other * COLUMNS + thread % COLUMNS];
        own += input_dots[side * LANES + other];
      }
      let units = inverseSqrt(own.xy + EPSILON);
      let change = strength * units.x * (inputs.value - decay * units.x * with_state.x);
      result = (decay * with_state.y + own.z * change) * units.y / sqrt(f32(HEAD_SIZE));
      @unroll(i, QUADS) { state[i] = state[i] * decay + inputs.key[i] * change; }
      let store = batch[row].past.store;
      if (store != NO_COPY) {
        @unroll(i, QUADS) { states[store * COPY_QUADS + cell + i * THREADS] = state[i]; }
      }
    }
    if (lane == 0u) { output[(row * VALUE_HEADS + head) * HEAD_SIZE + column] = result; }
  }
}
