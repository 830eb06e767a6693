// Adds a block's kept tokens to the histogram of their ranks, coarse or FINE, by count or BY_WEIGHT.
@import(sample)

var<workgroup> bins: array<atomic<u32>, BINS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let state = &states[group.y];
  @unroll(i, THREAD_BINS) { atomicStore(&bins[thread + i * THREADS], 0u); }
  workgroupBarrier();
  @unroll(i, SPAN) {
    let token = first_token(group.x, thread) + i;
    let distance = (*state).best - logit_of(group.y, token);
    let rank = rank_of(distance);
    var amount = 1u;
    @if(BY_WEIGHT) amount = u32(round(weight_of(distance, settings_of(group.y).temperature) * (*state).weight_scale));
    if (token < VOCABULARY && rank <= (*state).rank_limit && (!FINE || rank / BINS == (*state).coarse_bin)) {
      atomicAdd(&bins[select(rank / BINS, rank % BINS, FINE)], amount);
    }
  }
  workgroupBarrier();
  for (var bin = thread; bin < BINS; bin += THREADS) {
    let amount = atomicLoad(&bins[bin]);
    if (amount != 0u) { atomicAdd(&(*state).histogram[bin], amount); }
  }
}
