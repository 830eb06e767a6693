// A chunk is sixteen bytes, multiplied by packed dot products. See encode_int8 for the inputs' second term.
var<storage> operand_scales: array<vec4f>;

const SCALES = STEP * TILE_ROWS / 4u;
var<workgroup> input_scales: array<vec4f, SCALES>;
var<workgroup> tile_factors: array<Factors, STEP * UNIT_GROUPS * TILE_QUADS>;

// Of one group of a quad.
struct Factors {
  scales: vec4f,
  @if(OFFSETS) offsets: vec4f,
}

alias Sums = vec4f;
alias WeightChunk = array<Piece, 2>;
struct QuadUnit { chunks: array<Chunks, 4>, factors: array<Factors, UNIT_GROUPS> }

fn load_weight_chunk(quad: u32, chunk: u32) -> WeightChunk {
  return WeightChunk(load_piece(quad, chunk * 2u), load_piece(quad, chunk * 2u + 1u));
}

fn decode_weight_chunk(pieces: WeightChunk, chunk: u32, r: u32) -> vec4u {
  let bytes = vec4u(piece_bytes(pieces[0], r), piece_bytes(pieces[1], r));
  if (BYTE_ZERO == 0u) { return bytes; }
  return (bytes + (128u - BYTE_ZERO) * 0x01010101u) ^ vec4u(0x80808080u);  // subtracts with no borrow between bytes
}

fn stage_factors(piece: Piece, chunk: u32, quad: u32) {
  if (chunk * UNIT_GROUPS % 2u != 0u) { return; }
  let at = chunk * UNIT_GROUPS / 2u * TILE_QUADS + quad;
  tile_factors[at].scales = piece_scales(piece);
  @if(OFFSETS) tile_factors[at].offsets = piece_offsets(piece);
}

fn quad_unit(place: Place, q: u32) -> QuadUnit {
  var unit: QuadUnit;
  @unroll(r, 4) { unit.chunks[r] = weight_chunks(place, q, r); }
  @unroll(g, UNIT_GROUPS) {
    unit.factors[g] = tile_factors[(place.unit * UNIT_GROUPS + g) * TILE_QUADS + place.column + q * COLUMNS];
  }
  return unit;
}

// Before the inputs' scale.
fn products(x: Chunks, w: QuadUnit) -> vec4f {
  var dots: array<vec4i, UNIT_GROUPS>;
  var x_sums: array<i32, UNIT_GROUPS>;
  @unroll(chunk, 2) {
    @unroll(word, 4) {
      @unroll(r, 4) { dots[chunk % UNIT_GROUPS][r] += dot4I8Packed(x[chunk][word], w.chunks[r][chunk][word]); }
      @if(OFFSETS) x_sums[chunk % UNIT_GROUPS] += dot4I8Packed(x[chunk][word], 0x01010101u);
    }
  }
  var total = vec4f(dots[0]) * w.factors[0].scales;
  @unroll(g, UNIT_GROUPS) {
    if (g > 0u) { total += vec4f(dots[g]) * w.factors[g].scales; }
    @if(OFFSETS) total -= f32(x_sums[g]) * w.factors[g].offsets;
  }
  return total;
}

fn multiply_unit(place: Place) {
  var scales: array<vec4f, THREAD_ROW_QUADS>;
  var least = vec4f();
  @unroll(i, THREAD_ROW_QUADS) {
    scales[i] = input_scales[(place.unit * TILE_ROWS + place.row) / 4u + i];
    least = min(least, scales[i]);
  }
  var w: array<QuadUnit, THREAD_QUADS>;
  @unroll(q, THREAD_QUADS) { w[q] = quad_unit(place, q); }

  @unroll(i, THREAD_ROWS) {
    let x = input_chunks(place, i);
    @unroll(q, THREAD_QUADS) { sums[i][q] += products(x, w[q]) * abs(scales[i / 4u][i % 4u]); }
  }
  if (all(least >= vec4f())) { return; }
  @unroll(i, THREAD_ROWS) {
    let scale = scales[i / 4u][i % 4u];
    if (scale < 0.0) {
      let at = arrayLength(&operand) / 2u + (place.operand_index + i) * 2u;
      let x = Chunks(operand[at], operand[at + 1u]);
      @unroll(q, THREAD_QUADS) { sums[i][q] += products(x, w[q]) * (scale / -254.0); }
    }
  }
}
