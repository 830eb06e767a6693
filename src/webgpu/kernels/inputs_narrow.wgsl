// Inputs that are stored as 16-bit floats, or as int8 codes with a scale for every 32.
@import(numbers)

@if(!INPUT_GROUPS) var<storage> input: array<vec4u>;
@if(INPUT_GROUPS) var<storage> input: array<vec2u>;
@if(INPUT_GROUPS) var<storage> input_group_scales: array<f32>;

fn load_inputs(octet: u32) -> mat2x4f {
  @if(INPUT_GROUPS) let codes = input[octet] ^ vec2u(0x80808080u);
  @if(INPUT_GROUPS) let values = mat2x4f(byte_fields(codes.x, 255u, 0u, 128.0), byte_fields(codes.y, 255u, 0u, 128.0));
  @if(INPUT_GROUPS) return values * input_group_scales[octet / 4u];
  @if(INPUT_F16) return unpack_halves(input[octet]);
  @if(INPUT_BF16) return unpack_bfloats(input[octet]);
}
