// A chunk is sixteen bytes, multiplied by packed dot products. See encode_int8 for the inputs' second term.
var<storage> operand_scales: array<vec4f>;

const SCALES = STEP * TILE_ROWS / 4u;
var<workgroup> input_scales: array<vec4f, SCALES>;
var<workgroup> tile_scales: array<vec4f, STEP * TILE_QUADS>;

alias WeightChunk = array<Piece, 2>;
alias QuadChunks = array<Chunks, 4>;

fn load_weight_chunk(quad: u32, chunk: u32) -> WeightChunk {
  return WeightChunk(load_piece(quad, chunk * 2u), load_piece(quad, chunk * 2u + 1u));
}

fn decode_weight_chunk(pieces: WeightChunk, chunk: u32, r: u32) -> vec4u {
  let bytes = vec4u(piece_bytes(pieces[0], r), piece_bytes(pieces[1], r));
  if (BYTE_ZERO == 0u) { return bytes; }
  return (bytes + (128u - BYTE_ZERO) * 0x01010101u) ^ vec4u(0x80808080u);  // subtracts with no borrow between bytes
}

fn quad_chunks(place: Place, q: u32) -> QuadChunks {
  return QuadChunks(weight_chunks(place, q, 0u), weight_chunks(place, q, 1u), weight_chunks(place, q, 2u),
                    weight_chunks(place, q, 3u));
}

fn dots(x: Chunks, w: QuadChunks) -> vec4f {
  var dot = vec4i();
  @unroll(chunk, 2) {
    @unroll(word, 4) {
      @unroll(r, 4) { dot[r] += dot4I8Packed(x[chunk][word], w[r][chunk][word]); }
    }
  }
  return vec4f(dot);
}

fn multiply_unit(place: Place) {
  var scales: array<vec4f, THREAD_ROW_QUADS>;
  var least = vec4f();
  @unroll(i, THREAD_ROW_QUADS) {
    scales[i] = input_scales[(place.unit * TILE_ROWS + place.row) / 4u + i];
    least = min(least, scales[i]);
  }
  var w: array<QuadChunks, THREAD_QUADS>;
  var w_scales: array<vec4f, THREAD_QUADS>;
  @unroll(q, THREAD_QUADS) {
    w[q] = quad_chunks(place, q);
    w_scales[q] = tile_scales[place.unit * TILE_QUADS + place.column + q * COLUMNS];
  }

  @unroll(i, THREAD_ROWS) {
    let x = input_chunks(place, i);
    @unroll(q, THREAD_QUADS) { sums[i][q] += dots(x, w[q]) * (abs(scales[i / 4u][i % 4u]) * w_scales[q]); }
  }
  if (all(least >= vec4f())) { return; }
  @unroll(i, THREAD_ROWS) {
    let scale = scales[i / 4u][i % 4u];
    if (scale < 0.0) {
      let at = arrayLength(&operand) / 2u + (place.operand_index + i) * 2u;
      let x = Chunks(operand[at], operand[at + 1u]);
      @unroll(q, THREAD_QUADS) { sums[i][q] += dots(x, w[q]) * (scale / -254.0 * w_scales[q]); }
    }
  }
}
