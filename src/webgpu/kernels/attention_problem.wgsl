// The sizes of one call of the ONNX operator, as attention/plan.cpp writes them. A layout is an offset and then the
// strides of the batch, the head and the position: in octets, or in quads for the mask and the result.
@import(attention_rounding)

struct Problem {
  queries: vec4u, keys: vec4u, values: vec4u, mask: vec4u, result: vec4u,
  kv_heads: u32, group: u32, query_count: u32, key_count: u32,
  unmasked_keys: u32,  // a short mask hides the rest
  first_length: i32,   // the first batch's index in `lengths`, or -1 for none
  position: i32,       // of the first query, counted from the batch's length if it has one
  left: i32, right: i32,
  scale: f32, softcap: f32, dropped_bits: u32,
  stage: u32,          // for attention_scores
}
var<uniform> problem: Problem;

const MINUS_INFINITY = 0xff800000u;

fn locate(strides: vec4u, batch: u32, head: u32, position: u32) -> u32 {
  return dot(strides, vec4u(1u, batch, head, position));
}

fn locate_row(strides: vec4u, stream: u32, row: u32) -> u32 {
  let head = stream % problem.kv_heads * problem.group + row % problem.group;
  return locate(strides, stream / problem.kv_heads, head, row / problem.group);
}

// Materialised scores are [batch, head, query, key], with the keys padded to quads.
fn score_quads() -> u32 {
  return (problem.key_count + 3u) / 4u;
}

fn locate_scores(stream: u32, row: u32) -> u32 {
  return ((stream * problem.group + row % problem.group) * problem.query_count + row / problem.group) * score_quads();
}

// Rounds to a softmax_precision that is narrower than f32.
fn narrowed(values: vec4f) -> vec4f {
  @if(NARROWED) return bitcast<vec4f>(drop_bits(bitcast<vec4u>(values), problem.dropped_bits));
  @if(!NARROWED) return values;
}

// Masks often hold the lowest float, which has no room for the change of units. A NaN passes.
fn in_log2_units(scores: vec4f) -> vec4f {
  const LIMIT = vec4f(5.0e37);
  return narrowed(select(scores, clamp(scores, -LIMIT, LIMIT), abs(scores) > LIMIT)) * 1.4426950408889634;
}
