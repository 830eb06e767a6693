// Writes heads without their padding, and zeroes the padding of the row.
var<storage, read_write> output: array<vec4f>;

fn store_output(row: u32, head: u32, quad: u32, values: vec4f) {
  if (quad < HEAD_QUADS) { output[row * OUTPUT_QUADS + head * HEAD_QUADS + quad] = values; }
  if (head == 0u && HEADS * HEAD_QUADS + quad < OUTPUT_QUADS) {
    output[row * OUTPUT_QUADS + HEADS * HEAD_QUADS + quad] = vec4f();
  }
}
