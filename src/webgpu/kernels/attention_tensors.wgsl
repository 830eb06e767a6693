// The ONNX operator's source: Q, K and V in f32, f16 or bf16 with heads of whole octets, a mask with rows of whole
// quads, and nonpad_kv_seqlen. A stream is one key-value head of one batch.
@import(attention_problem)

@if(KEY_F32) alias Key = mat2x4f;
@if(!KEY_F32) alias Key = vec4u;
@if(VALUE_F32) alias Value = mat2x4f;
@if(!VALUE_F32) alias Value = vec4u;
alias QueryOctet = Key;

var<storage> query_octets: array<Key>;
var<storage> key_octets: array<Key>;
var<storage> value_octets: array<Value>;
var<storage> lengths: array<vec2i>;
@if(MASK_BOOL) var<storage> mask: array<u32>;
@if(MASK_HALF) var<storage> mask: array<vec2u>;
@if(MASK_F32) var<storage> mask: array<vec4u>;

struct Stream { index: u32, keys: u32, values: u32, position: i32, end: i32 }

fn open_stream(index: u32) -> Stream {
  let batch = index / problem.kv_heads;
  let head = index % problem.kv_heads;
  var stream = Stream(index, locate(problem.keys, batch, head, 0u), locate(problem.values, batch, head, 0u),
                      problem.position, i32(problem.unmasked_keys));
  if (problem.first_length >= 0) {
    let words = lengths[u32(problem.first_length) + batch];
    let count = select(select(min(u32(words.x), problem.key_count), problem.key_count, words.y > 0), 0u, words.y < 0);
    stream.position += i32(count);
    stream.end = min(stream.end, i32(count));
  }
  return stream;
}

fn stream_rows() -> u32 {
  return problem.query_count * problem.group;
}

fn find_query(stream: Stream, row: u32) -> Query {
  let position = stream.position + i32(row / problem.group);
  let range = vec2u(clamp(position + vec2i(-problem.left, problem.right + 1), vec2i(), vec2i(stream.end)));
  return Query(range.x, range.y, locate_row(problem.queries, stream.index, row),
               locate_row(problem.mask, stream.index, row));
}

fn widen(words: vec4u, bf16: bool) -> mat2x4f {
  if (!bf16) { return unpack_halves(words); }
  let even = bitcast<vec4f>(words << vec4u(16u));
  let odd = bitcast<vec4f>(words & vec4u(0xffff0000u));
  return mat2x4f(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

@if(KEY_F32) fn key_values(key: Key) -> mat2x4f { return key; }
@if(!KEY_F32) fn key_values(key: Key) -> mat2x4f { return widen(key, KEY_BF16); }
@if(!KEY_F32) fn key_halves(key: Key) -> vec4u { return key; }
@if(VALUE_F32) fn value_values(value: Value) -> mat2x4f { return value; }
@if(!VALUE_F32) fn value_values(value: Value) -> mat2x4f { return widen(value, VALUE_BF16); }
@if(!VALUE_F32) fn value_halves(value: Value) -> vec4u { return value; }
fn query_values(query: QueryOctet) -> mat2x4f { return key_values(query); }

fn load_query(query: Query, octet: u32) -> QueryOctet {
  return query_octets[query.index + min(octet, KEY_OCTETS - 1u)];
}

fn load_key(stream: Stream, key: u32, octet: u32) -> Key {
  return key_octets[stream.keys + key * problem.keys.w + min(octet, KEY_OCTETS - 1u)];
}

fn load_value(stream: Stream, key: u32, octet: u32) -> Value {
  return value_octets[stream.values + key * problem.values.w + min(octet, VALUE_OCTETS - 1u)];
}

// As the bits of f32, since WGSL may assume that no float is infinite.
fn load_bias(query: Query, key: u32) -> vec4u {
  @if(MASKED) let stored = mask[query.mask + min(key, max(problem.unmasked_keys, 1u) - 1u) / 4u];
  @if(MASK_BOOL) let hidden = (vec4u(stored) & vec4u(0xffu, 0xff00u, 0xff0000u, 0xff000000u)) == vec4u();
  @if(MASK_BOOL) return select(vec4u(), vec4u(MINUS_INFINITY), hidden);
  @if(MASK_HALF) let halves = (stored.xxyy >> vec4u(0u, 16u, 0u, 16u)) & vec4u(0xffffu);
  @if(MASK_HALF) let hidden = halves == vec4u(select(0xfc00u, 0xff80u, MASK_BF16));
  @if(MASK_HALF) return select(bitcast<vec4u>(widen(stored.xyxy, MASK_BF16)[0]), vec4u(MINUS_INFINITY), hidden);
  @if(MASK_F32) return stored;
  @if(!MASKED) return vec4u();
}

// The built-in tanh overflows on some devices and is coarse on others.
fn capped(scores: vec4f) -> vec4f {
  if (!SOFTCAP) { return scores; }
  let x = scores * (1.0 / problem.softcap);
  let near = x * (1.0 + x * x * (-1.0 / 3.0 + x * x * (2.0 / 15.0 - x * x * (17.0 / 315.0))));
  let far = 1.0 - 2.0 / (exp(2.0 * min(x, vec4f(20.0))) + 1.0);
  return select(near, far, abs(x) > vec4f(0.125)) * problem.softcap;
}

fn adjust(query: Query, key: u32, dots: vec4f) -> vec4f {
  if (!(MASKED || SOFTCAP || NARROWED)) { return dots * (problem.scale * LOG2_E); }
  let bias = load_bias(query, key);
  let scores = capped(dots * problem.scale);
  let biased = select(scores * LOG2_E, in_log2_units(scores + bitcast<vec4f>(bias)), MASK_HALF || MASK_F32 || NARROWED);
  return select(biased, vec4f(HIDDEN), bias == vec4u(MINUS_INFINITY));
}
