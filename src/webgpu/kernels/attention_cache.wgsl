// A model's source: f32 queries, and the cache. A stream is one key-value head, either of one row of the step or, with
// ONE_SEQUENCE, of all of them. Heads are padded to KEY_OCTETS octets.
@import(cache_rows)

var<storage> queries: array<mat2x4f>;

alias QueryOctet = mat2x4f;
alias Key = Cached;
alias Value = Cached;
const GROUP = HEADS / KV_HEADS;

struct Stream { step_row: u32, kv_head: u32, keys: u32 }

// The cache holds a position's keys for every head, then its values.
fn open_stream(index: u32) -> Stream {
  let step_row = index / KV_HEADS;
  let kv_head = index % KV_HEADS;
  return Stream(step_row, kv_head, (cache_start(step_row) * 2u * KV_HEADS + kv_head) * KEY_OCTETS);
}

fn stream_rows() -> u32 {
  @if(ONE_SEQUENCE) return arrayLength(&queries) / (KV_HEADS * KEY_OCTETS);
  @if(!ONE_SEQUENCE) return GROUP;
}

fn find_query(stream: Stream, row: u32) -> Query {
  let step_row = select(stream.step_row, row / GROUP, ONE_SEQUENCE);
  let end = position_of(step_row) + 1u;
  let first = select(end - min(end, WINDOW), 0u, WINDOW == 0u);
  return Query(first, end, (step_row * HEADS + stream.kv_head * GROUP + row % GROUP) * KEY_OCTETS, 0u);
}

fn load_query(query: Query, octet: u32) -> QueryOctet {
  return queries[query.index + min(octet, KEY_OCTETS - 1u)];
}

fn load_key(stream: Stream, key: u32, octet: u32) -> Key {
  return load_cached(stream.keys + cache_offset(key) * 2u * KV_HEADS * KEY_OCTETS + min(octet, KEY_OCTETS - 1u));
}

fn load_value(stream: Stream, key: u32, octet: u32) -> Value {
  return load_cached(stream.keys + (cache_offset(key) * 2u + 1u) * KV_HEADS * KEY_OCTETS + min(octet, KEY_OCTETS - 1u));
}

fn query_values(query: QueryOctet) -> mat2x4f { return query; }
fn key_values(key: Key) -> mat2x4f { return cached_values(key); }
fn value_values(value: Value) -> mat2x4f { return cached_values(value); }
fn key_halves(key: Key) -> vec4u { return cached_halves(key); }
fn value_halves(value: Value) -> vec4u { return cached_halves(value); }

fn adjust(query: Query, key: u32, dots: vec4f) -> vec4f {
  return dots * (SCALE * LOG2_E);
}
