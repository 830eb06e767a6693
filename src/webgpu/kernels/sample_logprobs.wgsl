// The log-probabilities of the sampled token and of the likeliest ones. A thread has every THREADS-th token and offers
// its best; the one whose offer is taken looks for its next.
@import(sample_best)

// As in sampling.h.
struct TopEntry { token: u32, logprob: f32 }
struct Logprobs { of_sampled: f32, top_count: u32, top: array<TopEntry, 20> }

var<storage> last_sampled: array<u32>;
var<storage, read_write> logprobs: array<Logprobs>;

fn best_after(output: u32, thread: u32, taken: Block) -> Block {
  var own = Block(LOWEST, VOCABULARY, 0.0, 0u);
  for (var token = thread; token < VOCABULARY; token += THREADS) {
    let logit = logit_of(output, token);
    if (logit > own.best && (logit < taken.best || (logit == taken.best && token > taken.token))) {
      own = Block(logit, token, 0.0, 0u);
    }
  }
  return own;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  var own = best_after(group.y, thread, Block(-LOWEST, 0u, 0.0, 0u));
  for (var token = thread; token < VOCABULARY; token += THREADS) {
    own.weight += weight_of(own.best - logit_of(group.y, token), 1.0);
  }
  let whole = combine(thread, own, 1.0);
  let log_total = log(max(whole.weight, 1.0));
  let output = batch[group.y].output;
  let count = settings_of(group.y).top_logprobs;
  if (thread == 0u) {
    logprobs[output.slot].of_sampled = logit_of(group.y, last_sampled[output.sequence]) - whole.best - log_total;
    logprobs[output.slot].top_count = count;
  }
  for (var rank = 0u; rank < count; rank++) {
    workgroupBarrier();
    let taken = combine(thread, own, 1.0);
    if (taken.token == own.token) {
      logprobs[output.slot].top[rank] = TopEntry(taken.token, taken.best - whole.best - log_total);
      own = best_after(group.y, thread, taken);
    }
  }
}
