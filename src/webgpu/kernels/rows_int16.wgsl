// An octet of inputs as 16-bit integers, each split into two signed bytes for packed dot products. That takes half the
// instructions of unpacking the weights to floats, and keeps 15 bits below the sum of the octet's magnitudes.
struct Inputs { high: vec2u, low: vec2u, start: i32, step: f32 }

const LEVELS = 127.0 * 256.0;

fn dot_octet(a: vec2u, b: vec2u, start: i32) -> i32 {
  return start + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y);
}

fn dot_inputs(bytes: vec2u, x: Inputs) -> i32 {
  return dot_octet(bytes, x.low, dot_octet(bytes, x.high, 0) * 256 + x.start);
}

fn encode_inputs(x: mat2x4f) -> Inputs {
  let bound = sum_of(abs(x[0]) + abs(x[1]));  // unlike a maximum, it passes a NaN on
  let inverse = vec4f(LEVELS / max(bound, 1e-30));
  var inputs: Inputs;
  @unroll(i, 2) {
    // Adding 1.5 * 2^23 rounds to an integer in the lowest bits. The 128 makes the low byte a signed one.
    let codes = bitcast<vec4u>(fma(x[i], inverse, vec4f(12582912.0 + 128.0)));
    let pairs = (codes.xy & vec2u(0xffffu)) | (codes.zw << vec2u(16u));
    inputs.low[i] = ((pairs.x & 0x00ff00ffu) | ((pairs.y << 8u) & 0xff00ff00u)) ^ 0x80808080u;
    inputs.high[i] = ((pairs.x >> 8u) & 0x00ff00ffu) | (pairs.y & 0xff00ff00u);
  }
  if (BYTE_ZERO != 0u) { inputs.start = dot_inputs(vec2u((256u - BYTE_ZERO) % 256u * 0x01010101u), inputs); }
  inputs.step = bound / LEVELS;
  return inputs;
}

fn multiply_piece(piece: Piece, x: Inputs) -> vec4f {
  var dots: vec4i;
  @unroll(r, 4) { dots[r] = dot_inputs(piece_bytes(piece, r), x); }
  return vec4f(dots) * x.step;
}
