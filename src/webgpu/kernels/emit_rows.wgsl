// Finishes a product's sums into an activation: bias, nonlinearity, gate, residual.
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
  @if(FACTOR) extras.factor = factor[row * OUTPUT_QUADS + quad];
  @if(ADDEND) extras.addend = addend[row * OUTPUT_QUADS + quad];
  return extras;
}

fn sigmoid(x: vec4f) -> vec4f {
  return 1.0 / (1.0 + exp(min(-x, vec4f(80.0))));
}

fn emit(row: u32, quad: u32, sums: vec4f, extras: Extras) {
  var x = sums;
  @if(BIAS) x += extras.bias;
  var y = x;
  @if(SILU) y *= sigmoid(x);
  @if(GELU) y *= sigmoid(1.5957691216 * (x + 0.044715 * x * x * x));
  @if(FACTOR) y *= extras.factor;
  @if(ADDEND) y += extras.addend;
  // A gated quad is two rows of the gate, then the same two of the other matrix.
  @if(GATED) output[row * OUTPUT_QUADS + quad] = y.xy * x.zw;
  @if(!GATED) output[row * OUTPUT_QUADS + quad] = y;
}
