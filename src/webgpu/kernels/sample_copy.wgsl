// Keeps the logits as the model gave them.
@import(sample)

var<storage, read_write> raw_logits: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  @unroll(i, SPAN) {
    let token = first_token(group.x, thread) + i;
    if (token < VOCABULARY) { raw_logits[group.y * LOGIT_STRIDE + token] = logit_of(group.y, token); }
  }
}
