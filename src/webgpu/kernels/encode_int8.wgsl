// 32 bytes and a scale a unit. An outlier would round the rest of its unit away, so such a unit gets a second term for
// what the first one lost, stored in the operand's second half and marked by a negative scale.
var<storage, read_write> operand_scales: array<f32>;

// Compared as bits, so that a NaN wins and reaches the logits.
fn peak_of(values: Unit) -> f32 {
  var bits = vec4u();
  @unroll(i, 8) { bits = max(bits, magnitude_bits(values[i])); }
  return bitcast<f32>(max(max(bits.x, bits.y), max(bits.z, bits.w)));
}

// Toward the harmonic mean of the units' peaks, which outliers hardly move.
fn survey(values: Unit) -> vec4f {
  let peak = peak_of(values);
  return select(vec4f(), vec4f(1.0 / peak, 1.0, 0.0, 0.0), peak > 1e-30);
}

fn pack_bytes(codes: vec4f) -> u32 {
  let bytes = (bitcast<vec4u>(vec4i(codes)) & vec4u(255u)) << vec4u(0u, 8u, 16u, 24u);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

fn encode(index: u32, values: Unit, surveyed: vec4f) {
  let peak = peak_of(values);
  let inverse = 127.0 / max(peak, 1e-30);
  // Past this, one unit's rounding would be over 1% of a product that gives the outlier no weight.
  let outlying = peak * surveyed.x > 2.0 * sqrt(f32(UNITS)) * surveyed.y;
  operand_scales[index] = select(peak, -peak, outlying) / 127.0;
  @unroll(part, 2) {
    var first: vec4u;
    @unroll(i, 4) { first[i] = pack_bytes(round(values[part * 4u + i] * inverse)); }
    operand[index * 2u + part] = first;
    if (outlying) {
      var second: vec4u;
      @unroll(i, 4) {
        let exact = values[part * 4u + i] * inverse;
        second[i] = pack_bytes(round((exact - round(exact)) * 254.0));
      }
      operand[arrayLength(&operand) / 2u + index * 2u + part] = second;
    }
  }
}
