fn encode(index: u32, values: Unit, surveyed: vec4f) {
  @unroll(i, 2) { operand[index * 2u + i] = bitcast<vec4u>(values[i]); }
}
