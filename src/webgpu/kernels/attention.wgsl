// What the attention kernels share: where queries, keys and values are, which keys a row sees, and the softmax state.
// Heads are padded to HEAD_OCTETS octets. Scores are in units of log 2.
@import(batch)
@import(numbers)

var<storage> queries: array<mat2x4f>;

fn load_query(row: u32, head: u32, octet: u32) -> mat2x4f {
  return queries[(row * HEADS + head) * HEAD_OCTETS + octet] * (SCALE * 1.4426950408889634);
}

// A position's keys for every head, then its values.
fn key_index(cache_row: u32, head: u32, octet: u32) -> u32 {
  return (cache_row * 2u * KV_HEADS + head / (HEADS / KV_HEADS)) * HEAD_OCTETS + octet;
}

fn value_index(cache_row: u32, head: u32, octet: u32) -> u32 {
  return key_index(cache_row, head, octet) + KV_HEADS * HEAD_OCTETS;
}

fn first_visible(position: u32) -> u32 {
  return select(position + 1u - min(position + 1u, WINDOW), 0u, WINDOW == 0u);
}

fn visible(keys: vec4u, positions: vec4u) -> vec4<bool> {
  return (keys <= positions) & ((positions - keys < vec4u(WINDOW)) | vec4(WINDOW == 0u));
}

// Masked scores are LOWEST. A running maximum starts well above that, so their weight is zero even before any key is seen.
const NO_PEAK = -1.0e37;

fn weights_of(scores: vec4f, peaks: vec4f) -> vec4f {
  return exp2(scores - peaks);
}
