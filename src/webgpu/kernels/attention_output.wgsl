// A model's sink. Writes heads without their padding, and zeroes the padding of the step's row.
var<storage, read_write> output: array<vec4f>;

fn store_output(stream: u32, row: u32, quad: u32, values: vec4f) {
  const GROUP = HEADS / KV_HEADS;
  let first = (stream / KV_HEADS + row / GROUP) * OUTPUT_QUADS;
  let head = stream % KV_HEADS * GROUP + row % GROUP;
  if (quad < HEAD_QUADS) { output[first + head * HEAD_QUADS + quad] = values; }
  if (head == 0u && HEADS * HEAD_QUADS + quad < OUTPUT_QUADS) { output[first + HEADS * HEAD_QUADS + quad] = vec4f(); }
}
