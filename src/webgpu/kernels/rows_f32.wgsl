// An octet of inputs as it is. Exact, for any weight format.
alias Inputs = mat2x4f;

fn encode_inputs(x: mat2x4f) -> Inputs {
  return x;
}

// With each of the piece's rows, before their scales.
fn multiply_piece(piece: Piece, x: Inputs) -> vec4f {
  var dots: vec4f;
  @unroll(r, 4) {
    let w = piece_values(piece, r);
    dots[r] = add_dot(dot(w[0], x[0]), w[1], x[1]);
  }
  return dots;
}
