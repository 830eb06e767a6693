// A position's octets as signed bytes, then the largest magnitude of every 32 values as f16.
var<storage> cache: array<vec2u>;
alias Cached = vec4u;  // two words of bytes, then their scale

fn load_cached(index: u32) -> Cached {
  let first = index / POSITION_OCTETS * POSITION_STRIDE;
  let octet = index % POSITION_OCTETS;
  let four = cache[first + POSITION_OCTETS + octet / 16u];
  let two = unpack2x16float(select(four.x, four.y, octet % 16u >= 8u));
  return Cached(cache[first + octet], bitcast<u32>(select(two.x, two.y, octet % 8u >= 4u)), 0u);
}

fn cached_values(cached: Cached) -> mat2x4f {
  let codes = cached.xy ^ vec2u(0x80808080u);
  return mat2x4f(byte_fields(codes.x, 255u, 0u, 128.0), byte_fields(codes.y, 255u, 0u, 128.0)) *
         (bitcast<f32>(cached.z) / 127.0);
}

fn cached_halves(cached: Cached) -> vec4u {
  let values = cached_values(cached);
  return vec4u(pack_halves(values[0]), pack_halves(values[1]));
}
