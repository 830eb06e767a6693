// The product of a few int8 rows with exact sums. A workgroup strides along one quad of weights.
@import(exact_int8)

var<storage> input: array<vec4u>;
var<workgroup> totals: array<array<atomic<i32>, 4>, ROWS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let first_row = group.x * ROWS;
  if (thread < ROWS * 4u) { atomicStore(&totals[thread / 4u][thread % 4u], 0); }
  var sums: array<Sums, ROWS>;
  for (var chunk = thread; chunk < OCTETS; chunk += THREADS) {
    let piece = load_piece(group.y, chunk);
    @unroll(i, ROWS) { sums[i] = add_dots(sums[i], input[(first_row + i) * OCTETS + chunk], piece); }
  }
  workgroupBarrier();
  @unroll(i, ROWS) {
    @unroll(r, 4) { atomicAdd(&totals[i][r], sums[i][r]); }
  }
  workgroupBarrier();
  if (thread < ROWS) {
    var total: Sums;
    @unroll(r, 4) { total[r] = atomicLoad(&totals[thread][r]); }
    let quad = FIRST_QUAD + group.y;
    emit(first_row + thread, quad, total, load_extras(first_row + thread, quad));
  }
}
