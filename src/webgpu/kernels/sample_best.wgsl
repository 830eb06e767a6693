// Combines one candidate from each thread: the best logit, its lowest token, and the weight of all relative to it.
@import(sample)
@import(totals)

var<workgroup> best_key: atomic<u32>;
var<workgroup> best_token_complement: atomic<u32>;
var<workgroup> any_broken: atomic<u32>;

fn combine(thread: u32, own: Block, temperature: f32) -> Block {
  if (thread == 0u) {
    atomicStore(&best_key, 0u);
    atomicStore(&best_token_complement, 0u);
    atomicStore(&any_broken, 0u);
  }
  workgroupBarrier();
  atomicMax(&best_key, to_ordered(own.best));
  if (own.broken != 0u) { atomicStore(&any_broken, 1u); }
  workgroupBarrier();
  let best = from_ordered(atomicLoad(&best_key));
  if (own.best == best) { atomicMax(&best_token_complement, ~own.token); }
  var weight = 0.0;
  @if(WEIGHED) {
    set_term(0u, thread, vec4f(own.weight * weight_of(best - own.best, temperature)));
    fold_terms(thread);
    weight = total(0u).x;
  }
  workgroupBarrier();
  return Block(best, ~atomicLoad(&best_token_complement), weight, atomicLoad(&any_broken));
}
