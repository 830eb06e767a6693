var<storage> cache: array<vec4u>;
alias Cached = vec4u;

fn load_cached(index: u32) -> Cached {
  return cache[index];
}

fn cached_values(cached: Cached) -> mat2x4f {
  return unpack_halves(cached);
}

fn cached_halves(cached: Cached) -> vec4u {
  return cached;
}
