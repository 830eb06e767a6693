// Copies each row's entry out of an embedding table, if this slab of the table has it.
@import(batch)

@if(BY_TOKEN) var<storage> last_sampled: array<u32>;
@if(ADDEND) var<storage> addend: array<mat2x4f>;
var<storage, read_write> output: array<mat2x4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let row = batch[id.y].row;
  var index = row.position;
  @if(BY_TOKEN) index = select(row.token, last_sampled[row.sequence], row.token == 0xffffffffu);
  let quad = index / 4u - FIRST_QUAD;
  if (id.x >= OCTETS || quad >= SLAB_QUADS) { return; }

  let piece = load_piece(quad, id.x);
  var values: mat2x4f;
  @unroll(r, 4) {
    if (index % 4u == r) { values = piece_weights(piece, r); }
  }
  values *= SCALE;
  @if(ADDEND) values += addend[id.y * OCTETS + id.x];
  output[id.y * OCTETS + id.x] = values;
}
