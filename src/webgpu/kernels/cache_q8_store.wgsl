// Rounds the step's keys and values from f16 into cache_q8's layout, 32 values a thread.
@import(cache_rows)
@import(numbers)

var<storage> staged: array<vec4u>;
var<storage, read_write> cache: array<vec2u>;
var<workgroup> peaks: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let block = group.x * THREADS + thread;
  let first = (cache_start(group.y) + cache_offset(position_of(group.y))) * POSITION_STRIDE;
  let inside = block * 4u < POSITION_OCTETS;

  var peak = 0u;
  if (inside) {
    var octets: array<vec4u, 4>;
    var bits = vec4u();  // compared as bits, so that a NaN wins
    @unroll(i, 4) {
      octets[i] = staged[group.y * POSITION_OCTETS + block * 4u + i];
      bits = max(bits, max(octets[i] & vec4u(0x7fffu), (octets[i] >> vec4u(16u)) & vec4u(0x7fffu)));
    }
    peak = max(max(bits.x, bits.y), max(bits.z, bits.w));
    let inverse = 1.0 / max(unpack2x16float(peak).x, 1e-30);
    @unroll(i, 4) {
      let values = unpack_halves(octets[i]) * inverse;
      cache[first + block * 4u + i] = vec2u(pack4x8snorm(values[0]), pack4x8snorm(values[1]));
    }
  }
  peaks[thread] = peak;
  workgroupBarrier();
  if (inside && thread % 4u == 0u) {
    cache[first + POSITION_OCTETS + block / 4u] =
        vec2u(peaks[thread] | (peaks[thread + 1u] << 16u), peaks[thread + 2u] | (peaks[thread + 3u] << 16u));
  }
}
