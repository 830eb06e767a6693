// Turns a row of masked scores into probabilities, in place.
@import(attention_problem)
@import(attention_state)
@import(totals)

var<storage, read_write> scores: array<vec4u>;
var<workgroup> row_peak: atomic<u32>;

fn score_at(index: u32) -> vec4f {
  let bits = scores[index];
  return select(in_log2_units(bitcast<vec4f>(bits)), vec4f(HIDDEN), bits == vec4u(MINUS_INFINITY));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let first = locate_scores(group.x, group.y) + thread;
  let end = first - thread + score_quads();
  if (thread == 0u) { atomicStore(&row_peak, 0u); }
  workgroupBarrier();

  var peak = NO_PEAK;
  for (var index = first; index < end; index += THREADS) { peak = max(peak, highest(score_at(index))); }
  atomicMax(&row_peak, to_ordered(peak));
  workgroupBarrier();
  peak = from_ordered(atomicLoad(&row_peak));

  var weights = vec4f();
  for (var index = first; index < end; index += THREADS) { weights += exp2(score_at(index) - peak); }
  set_term(0u, thread, weights);
  fold_terms(thread);
  let row_total = sum_of(total(0u));
  for (var index = first; index < end; index += THREADS) {
    scores[index] = bitcast<vec4u>(narrowed(normalized(exp2(score_at(index) - peak), row_total)));
  }
}
