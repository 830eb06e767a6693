// Sixteen halves a unit. Each row is scaled to a length of 2^15, which keeps every value in f16's range.
var<storage, read_write> operand_scales: array<f32>;

fn survey(values: Unit) -> vec4f {
  var squares = vec4f();
  @unroll(i, 4) { squares += values[i] * values[i]; }
  return squares;
}

fn encode(index: u32, values: Unit, squares: vec4f) {
  let scale = sqrt(sum_of(squares) + 1e-30) / 32768.0;
  let inverse = 1.0 / scale;
  @unroll(i, 2) {
    operand[index * 2u + i] = vec4u(pack_halves(values[i * 2u] * inverse), pack_halves(values[i * 2u + 1u] * inverse));
  }
  if (index % UNITS == 0u) { operand_scales[index / UNITS] = scale; }
}
