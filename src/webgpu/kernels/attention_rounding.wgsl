// Narrows f32 to nearest, ties to even. WGSL's own conversions may round either way and may lose infinities.
fn drop_bits(bits: vec4u, count: u32) -> vec4u {
  let below = (1u << count) - 1u;
  let rounded = (bits + (below >> 1u) + ((bits >> vec4u(count)) & vec4u(1u))) & vec4u(~below);
  return select(rounded, vec4u(0x7fc00000u), (bits & vec4u(0x7fffffffu)) > vec4u(0x7f800000u));
}

fn bf16_bits(bits: vec4u) -> vec4u {
  return drop_bits(bits, 16u) >> vec4u(16u);
}

fn f16_bits(bits: vec4u) -> vec4u {
  let magnitude = bits & vec4u(0x7fffffffu);
  let normal = min((drop_bits(magnitude, 13u) >> vec4u(13u)) - (112u << 10u), vec4u(0x7c00u));
  let subnormal = vec4u(round(bitcast<vec4f>(min(magnitude, vec4u(0x38800000u))) * 16777216.0));
  let number = select(normal, subnormal, magnitude < vec4u(0x38800000u));
  return select(number, vec4u(0x7e00u), magnitude > vec4u(0x7f800000u)) | ((bits >> vec4u(16u)) & vec4u(0x8000u));
}
