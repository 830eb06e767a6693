// A chunk is sixteen int8 codes with no scale of their own, so the sums stay integers.
@import(exact_int8)

alias WeightChunk = Piece;

fn load_weight_chunk(quad: u32, chunk: u32) -> WeightChunk {
  return load_piece(quad, chunk);
}

fn decode_weight_chunk(piece: WeightChunk, chunk: u32, r: u32) -> vec4u {
  return piece[r];
}

fn multiply_unit(place: Place) {
  @unroll(chunk, 2) {
    var w: array<Piece, THREAD_QUADS>;
    @unroll(q, THREAD_QUADS) {
      @unroll(r, 4) { w[q][r] = weight_chunks(place, q, r)[chunk]; }
    }
    @unroll(i, THREAD_ROWS) {
      let x = input_chunks(place, i)[chunk];
      @unroll(q, THREAD_QUADS) { sums[i][q] = add_dots(sums[i][q], x, w[q]); }
    }
  }
}
