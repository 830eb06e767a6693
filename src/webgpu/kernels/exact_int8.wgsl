// What the products with exact int32 sums share. A piece of weights is read as sixteen int8 codes for each row, and a sum
// is scaled only when it is complete.
var<storage> row_scales: array<f32>;
var<storage> column_scales: array<vec4f>;
var<storage, read_write> output: array<vec4f>;
// Gets the sums themselves if it is longer than `output`, so that the kernel that is timed is the one that is checked.
var<storage, read_write> integer_sums: array<vec4i>;

alias Sums = vec4i;
struct Extras { row_scale: f32, column_scales: vec4f }

fn dot_codes(a: u32, b: u32) -> i32 {
  @if(PACKED_DOT) return dot4I8Packed(a, b);
  @if(!PACKED_DOT) let shifts = vec4u(24u, 16u, 8u, 0u);
  @if(!PACKED_DOT) return dot(bitcast<vec4i>(vec4u(a) << shifts) >> vec4u(24u), bitcast<vec4i>(vec4u(b) << shifts) >> vec4u(24u));
}

fn add_dots(start: Sums, x: vec4u, w: Piece) -> Sums {
  var total = start;
  @unroll(word, 4) {
    @unroll(r, 4) { total[r] += dot_codes(x[word], w[r][word]); }
  }
  return total;
}

fn load_extras(row: u32, quad: u32) -> Extras {
  return Extras(row_scales[row], column_scales[quad]);
}

fn emit(row: u32, quad: u32, total: Sums, extras: Extras) {
  let at = row * OUTPUT_QUADS + quad;
  if (arrayLength(&integer_sums) > arrayLength(&output)) { integer_sums[at] = total; }
  var scaled = vec4f(total) * extras.row_scale * extras.column_scales;
  @if(LATER_SPAN) scaled += output[at];
  output[at] = scaled;
}
