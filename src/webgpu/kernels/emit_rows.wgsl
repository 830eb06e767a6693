// Finishes a product's sums into an activation: bias, nonlinearity, gate, residual, softcap.
@import(numbers)

@if(BIAS) var<storage> bias: array<vec4f>;
@if(FACTOR) var<storage> factor: array<vec4f>;
@if(ADDEND) var<storage> addend: array<vec4f>;
@if(GATED) var<storage, read_write> output: array<vec2f>;
@if(!GATED) var<storage, read_write> output: array<vec4f>;

// Loaded apart from `emit`, so that kernels can ask for them early.
struct Extras { bias: vec4f, factor: vec4f, addend: vec4f }

fn load_extras(row: u32, quad: u32) -> Extras {
  var extras: Extras;
  @if(BIAS) extras.bias = bias[quad];
  @if(FACTOR) extras.factor = factor[row * FACTOR_QUADS + quad];
  @if(ADDEND) extras.addend = addend[row * OUTPUT_QUADS + quad];
  return extras;
}

// A function that saturates must not hide an earlier overflow.
fn keep_nans(results: vec4f, inputs: vec4f) -> vec4f {
  return select(results, inputs, magnitude_bits(inputs) > vec4u(0x7f800000u));
}

fn emit(row: u32, quad: u32, sums: vec4f, extras: Extras) {
  var x = sums;
  @if(BIAS) x += extras.bias;
  var y = x;
  @if(SILU) y *= sigmoid(x);
  @if(GELU) y *= sigmoid(1.5957691216 * (x + 0.044715 * x * x * x));
  @if(SIGMOID) y = keep_nans(sigmoid(x), x);
  @if(FACTOR) y *= extras.factor;
  @if(ADDEND) y += extras.addend;
  @if(CAPPED) y = keep_nans(SOFTCAP * (2.0 * sigmoid(y * (2.0 / SOFTCAP)) - 1.0), y);
  // A gated quad is two rows of the gate, then the same two of the other matrix.
  @if(GATED) output[row * OUTPUT_QUADS + quad] = y.xy * x.zw;
  @if(!GATED) output[row * OUTPUT_QUADS + quad] = y;
}
