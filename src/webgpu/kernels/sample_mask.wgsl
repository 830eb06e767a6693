// Comes between two draws. Leaves the second only the first one's token if that is allowed, or else the mask's tokens.
@import(sample)
@import(sample_notes)

var<storage> sampled: array<u32>;

fn allows(notes_start: u32, token: u32) -> bool {
  return ((notes[notes_start + MASK + token / 32u] >> (token % 32u)) & 1u) != 0u;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let output = batch[group.y].output;
  let drawn = sampled[output.slot];
  if (drawn >= VOCABULARY) { return; }  // the logits are not finite, which the second draw must see too
  let start = settings_of(group.y).notes_start;
  let stands = notes[start + MASKED_POSITION] != batch[output.row].row.position + 1u || allows(start, drawn);
  @unroll(i, SPAN) {
    let token = first_token(group.x, thread) + i;
    if (token < VOCABULARY && !select(allows(start, token), token == drawn, stands)) {
      logits[group.y * LOGIT_STRIDE + token] = LOWEST;
    }
  }
}
