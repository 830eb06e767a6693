// WGSL may assume that infinities never occur, so the least score is a finite one.
const LOWEST = -3.0e38;

// An integer that orders as the float does, for atomicMax. Zero is below every float.
fn to_ordered(value: f32) -> u32 {
  let bits = bitcast<u32>(value);
  return select(bits | 0x80000000u, ~bits, bits >= 0x80000000u);
}

fn from_ordered(key: u32) -> f32 {
  return bitcast<f32>(select(~key, key & 0x7fffffffu, key >= 0x80000000u));
}

fn magnitude_bits(values: vec4f) -> vec4u {
  return bitcast<vec4u>(values) & vec4u(0x7fffffffu);
}

fn sum_of(values: vec4f) -> f32 {
  return (values.x + values.y) + (values.z + values.w);
}

fn sigmoid(x: vec4f) -> vec4f {
  return 1.0 / (1.0 + exp(min(-x, vec4f(80.0))));
}

// A chain of fused multiply-adds, which `sum + dot(a, b)` is not.
fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

fn unpack_halves(words: vec4u) -> mat2x4f {
  return mat2x4f(vec4f(unpack2x16float(words.x), unpack2x16float(words.y)),
                 vec4f(unpack2x16float(words.z), unpack2x16float(words.w)));
}

fn unpack_bfloats(words: vec4u) -> mat2x4f {
  let even = bitcast<vec4f>(words << vec4u(16u));
  let odd = bitcast<vec4f>(words & vec4u(0xffff0000u));
  return mat2x4f(vec4f(even.x, odd.x, even.y, odd.y), vec4f(even.z, odd.z, even.w, odd.w));
}

fn pack_halves(values: vec4f) -> vec2u {
  return vec2u(pack2x16float(values.xy), pack2x16float(values.zw));
}

// The four unsigned fields of `mask`'s width at bit `shift` of each byte, less `zero`. Each is masked into the mantissa
// of a float whose exponent makes it count in ones: exact, and several times faster than converting an integer.
fn byte_fields(word: u32, mask: u32, shift: u32, zero: f32) -> vec4f {
  let shifts = vec4u(0u, 8u, 0u, 8u) + shift;
  let exponents = (150u - shifts) << vec4u(23u);
  let fields = vec4u(word, word, word >> 16u, word >> 16u) & (vec4u(mask) << shifts);
  return bitcast<vec4f>(fields | exponents) - (bitcast<vec4f>(exponents) + zero);
}
