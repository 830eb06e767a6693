// Running totals of `Amount` over a workgroup.
var<workgroup> running: array<Amount, THREADS>;
struct Scanned { before: Amount, total: Amount }

fn scan(thread: u32, amount: Amount) -> Scanned {
  var sum = amount;
  for (var reach = 1u; reach < THREADS; reach *= 2u) {
    running[thread] = sum;
    workgroupBarrier();
    if (thread >= reach) { sum += running[thread - reach]; }
    workgroupBarrier();
  }
  running[thread] = sum;
  workgroupBarrier();
  let scanned = Scanned(select(Amount(), running[max(thread, 1u) - 1u], thread > 0u), running[THREADS - 1u]);
  workgroupBarrier();
  return scanned;
}
