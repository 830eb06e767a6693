// Adds up TOTALS sums of TERMS terms each across a workgroup, in two rounds.
const TERM_STRIDE = TOTALS | 1u;  // odd, to spread over memory banks
var<workgroup> terms: array<vec4f, TERMS * TERM_STRIDE>;

fn set_term(index: u32, term: u32, value: vec4f) {
  terms[term * TERM_STRIDE + index] = value;
}

// For all threads, after the terms are set. Leaves FOLDS partial sums of each total.
fn fold_terms(thread: u32) {
  workgroupBarrier();
  for (var job = thread; job < TOTALS * FOLDS; job += THREADS) {
    let index = job % TOTALS;
    let fold = job / TOTALS;
    var sum = vec4f();
    @unroll(i, FOLD_TERMS) {
      let term = fold + i * FOLDS;
      if (TERMS % FOLDS == 0u || term < TERMS) { sum += terms[term * TERM_STRIDE + index]; }
    }
    set_term(index, fold, sum);
  }
  workgroupBarrier();
}

fn total(index: u32) -> vec4f {
  var sum = vec4f();
  @unroll(fold, FOLDS) { sum += terms[fold * TERM_STRIDE + index]; }
  return sum;
}
