// The ONNX operator's sink: Y, in the type of Q and K.
@import(attention_problem)

@if(KEY_F32) var<storage, read_write> result: array<vec4f>;
@if(!KEY_F32) var<storage, read_write> result: array<vec2u>;

fn store_output(stream: u32, row: u32, quad: u32, values: vec4f) {
  let index = locate_row(problem.result, stream, row) + quad;
  @if(KEY_F32) result[index] = values;
  @if(!KEY_F32) {
    let halves = select(f16_bits(bitcast<vec4u>(values)), bf16_bits(bitcast<vec4u>(values)), KEY_BF16);
    result[index] = halves.xz | (halves.yw << vec2u(16u));
  }
}
