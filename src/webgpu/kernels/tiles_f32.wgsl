// A chunk is four floats. Exact, for any weight format.
@import(numbers)

alias Sums = vec4f;
alias WeightChunk = Piece;

fn load_weight_chunk(quad: u32, chunk: u32) -> WeightChunk {
  return load_piece(quad, chunk / 2u);
}

fn decode_weight_chunk(piece: WeightChunk, chunk: u32, r: u32) -> vec4u {
  let values = piece_weights(piece, r);
  return bitcast<vec4u>(select(values[0], values[1], chunk % 2u == 1u));
}

fn multiply_unit(place: Place) {
  @unroll(chunk, 2) {
    var w: array<array<vec4f, 4>, THREAD_QUADS>;
    @unroll(q, THREAD_QUADS) {
      @unroll(r, 4) { w[q][r] = bitcast<vec4f>(weight_chunks(place, q, r)[chunk]); }
    }
    @unroll(i, THREAD_ROWS) {
      let x = bitcast<vec4f>(input_chunks(place, i)[chunk]);
      @unroll(q, THREAD_QUADS) {
        @unroll(r, 4) { sums[i][q][r] = add_dot(sums[i][q][r], x, w[q][r]); }
      }
    }
  }
}
