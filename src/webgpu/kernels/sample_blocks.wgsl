// Applies the penalties and biases to a block of logits and summarizes it.
@import(sample_best)
@import(sample_notes)

fn penalized(logit: f32, seen: u32, rules: Settings) -> f32 {
  if (seen == 0u) { return logit; }
  let count = f32(seen & 0x7fffffffu);
  let repeated = select(logit * rules.repetition_penalty, logit / rules.repetition_penalty, logit > 0.0);
  return repeated - min(count, 1.0) * rules.presence_penalty - count * rules.frequency_penalty;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let rules = settings_of(group.y);
  let first = first_token(group.x, thread);
  var own = Block(LOWEST, first, 0.0, 0u);
  var values: array<f32, SPAN>;
  @unroll(i, SPAN) { values[i] = logit_of(group.y, first + i); }
  @unroll(i, SPAN) {
    own.broken |= u32((bitcast<u32>(values[i]) & 0x7f800000u) == 0x7f800000u);
    @if(PENALIZED) if (first + i < VOCABULARY) {
      let note = rules.notes_start + first + i;
      values[i] = penalized(values[i], notes[note + SEEN], rules) + bitcast<f32>(notes[note + BIASES]);
      logits[group.y * LOGIT_STRIDE + first + i] = values[i];
    }
    if (values[i] > own.best) {
      own.best = values[i];
      own.token = first + i;
    }
  }
  @unroll(i, SPAN) { own.weight += weight_of(own.best - values[i], rules.temperature); }
  let block = combine(thread, own, rules.temperature);
  if (thread == 0u) { states[group.y].blocks[group.x] = block; }
}
