// Gathers the rows whose logits are wanted.
@import(batch)

var<storage> input: array<vec4f>;
var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < QUADS) { output[id.y * QUADS + id.x] = input[batch[id.y].output.row * QUADS + id.x]; }
}
