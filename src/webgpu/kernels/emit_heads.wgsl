// Finishes a product's sums into attention's queries, keys and values: bias, RoPE, the cache.
@import(cache_rows)
@import(numbers)

@if(BIAS) var<storage> bias: array<vec4f>;
@if(ROPE) var<storage> rope_turns: array<vec2u>;
var<storage, read_write> output: array<vec4f>;
var<storage, read_write> cache: array<vec2u>;

struct Extras { bias: vec4f, turns: vec2u, cache_row: u32 }

fn load_extras(row: u32, quad: u32) -> Extras {
  var extras: Extras;
  let position = position_of(row);
  @if(BIAS) extras.bias = bias[quad];
  // In 2^-32 of a turn, so wrapping reduces the angle exactly to where sin and cos are accurate.
  @if(ROPE) extras.turns = rope_turns[quad % HEAD_QUADS] * position;
  extras.cache_row = select(cache_start(row) + cache_offset(position), row, STAGED);
  return extras;
}

fn rotate(x: vec4f, turns: vec2u) -> vec4f {
  let angles = vec2f(bitcast<vec2i>(turns)) * (6.283185307179586 / 4294967296.0);
  return x * cos(angles).xxyy + vec4f(-x.y, x.x, -x.w, x.z) * sin(angles).xxyy;
}

fn emit(row: u32, quad: u32, sums: vec4f, extras: Extras) {
  var x = sums;
  @if(BIAS) x += extras.bias;
  @if(ROPE) if (quad < QUERY_QUADS + KEY_QUADS) {
    x = rotate(x, extras.turns);
    if (ROPE_GAIN != 1.0) {
      x *= select(vec4f(1.0), vec4f(ROPE_GAIN), quad % HEAD_QUADS * 2u + vec4u(0u, 0u, 1u, 1u) < vec4u(ROPE_PAIRS));
    }
  }
  if (quad < QUERY_QUADS) {
    output[row * QUERY_QUADS + quad] = x;
    return;
  }
  // What f16 cannot hold becomes NaN and is reported. Some devices would otherwise clamp it and answer wrongly.
  let fits = all(magnitude_bits(x) <= magnitude_bits(vec4f(65504.0)));
  cache[extras.cache_row * KEY_QUADS * 2u + quad - QUERY_QUADS] = select(vec2u(0x7e007e00u), pack_halves(x), fits);
}
