@import(numbers)

// f32, f16 or bf16, row by row.
@if(F32) var<storage> weight_codes: array<mat2x4f>;
@if(F32) alias Piece = array<mat2x4f, 4>;
@if(!F32) var<storage> weight_codes: array<vec4u>;
@if(!F32) alias Piece = array<vec4u, 4>;

fn load_piece(quad: u32, octet: u32) -> Piece {
  var piece: Piece;
  @unroll(r, 4) { piece[r] = weight_codes[(quad * 4u + r) * OCTETS + octet]; }
  return piece;
}

fn piece_values(piece: Piece, r: u32) -> mat2x4f {
  @if(F32) return piece[r];
  @if(F16) return unpack_halves(piece[r]);
  @if(BF16) return unpack_bfloats(piece[r]);
}

fn piece_scales(piece: Piece) -> vec4f {
  return vec4f(1.0);
}

fn piece_weights(piece: Piece, r: u32) -> mat2x4f {
  return piece_values(piece, r);
}
