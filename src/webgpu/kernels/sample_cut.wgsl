// Finds the bin where the histogram reaches top-k or top-p, and clears the histogram.
@import(sample)
@import(scan)

alias Amount = u32;
const NEVER = 0xffffffffu;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let state = &states[group.y];
  let rules = settings_of(group.y);
  var wanted = (*state).wanted;
  var amounts: array<u32, THREAD_BINS>;
  var sum = 0u;
  @unroll(i, THREAD_BINS) {
    amounts[i] = atomicExchange(&(*state).histogram[thread * THREAD_BINS + i], 0u);
    sum += amounts[i];
  }
  storageBarrier();
  let scanned = scan(thread, sum);
  @if(!FINE) {
    @if(BY_WEIGHT) wanted = select(max(u32(ceil(rules.top_p * f32(scanned.total))), 1u), NEVER, rules.top_p >= 1.0);
    @if(!BY_WEIGHT) wanted = select(rules.top_k, NEVER, rules.top_k == 0u);
  }

  var before = scanned.before;
  @unroll(i, THREAD_BINS) {
    let bin = thread * THREAD_BINS + i;
    if (before < wanted && (before + amounts[i] >= wanted || bin == BINS - 1u)) {
      @if(FINE) (*state).rank_limit = min((*state).rank_limit, (*state).coarse_bin * BINS + bin);
      @if(!FINE) (*state).coarse_bin = bin;
      @if(!FINE) (*state).wanted = wanted - before;
    }
    before += amounts[i];
  }
}
