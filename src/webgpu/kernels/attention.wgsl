// What the attention kernels share. They see streams of keys and values, each with rows that attend to it: one row for
// every query and every head of its group. A source (attention_cache or attention_tensors) supplies:
//
//   Stream, open_stream(index), stream_rows()
//   find_query(stream, row)            neither end of a row's visible keys may come before the previous row's
//   QueryOctet, load_query(query, octet), query_values(loaded)
//   Key, load_key(stream, key, octet), key_values(loaded), key_halves(loaded) if f16 holds it; the same for Value
//   adjust(query, key, dots)           the scores of four keys from a multiple of four, in units of log 2
//
// and a sink (attention_output or attention_result) supplies store_output(stream, row, quad, values). Heads have
// KEY_OCTETS and VALUE_OCTETS octets, and a load past the last one repeats it.
@import(attention_state)

// It sees the keys from `first` up to `end`. The other two are the source's own.
struct Query { first: u32, end: u32, index: u32, mask: u32 }

// Rows past the stream's last repeat it.
fn query_at(stream: Stream, row: u32) -> Query {
  return find_query(stream, min(row, stream_rows() - 1u));
}

fn padded_query(loaded: QueryOctet, octet: u32) -> mat2x4f {
  let values = query_values(loaded);
  return mat2x4f(select(vec4f(), values[0], octet < KEY_OCTETS), select(vec4f(), values[1], octet < KEY_OCTETS));
}

// The keys that consecutive rows see between them, from a multiple of four.
fn key_range(stream: Stream, first_row: u32, rows: u32) -> vec2u {
  return vec2u(query_at(stream, first_row).first & ~3u, query_at(stream, first_row + rows - 1u).end);
}

fn visible(query: Query, key: u32) -> vec4<bool> {
  let keys = key + vec4u(0u, 1u, 2u, 3u);
  return (keys >= vec4u(query.first)) & (keys < vec4u(query.end));
}

fn scores_of(query: Query, key: u32, dots: vec4f) -> vec4f {
  return select(vec4f(HIDDEN), adjust(query, key, dots), visible(query, key));
}
