@import(numbers)
@import(weights_scaled)

var<storage> weight_codes: array<vec2u>;
const BYTE_ZERO = 0u;
struct Piece { codes: array<vec2u, 4>, scales: vec2u }

fn load_piece(quad: u32, octet: u32) -> Piece {
  var piece: Piece;
  @unroll(r, 4) { piece.codes[r] = weight_codes[(quad * 4u + r) * OCTETS + octet]; }
  piece.scales = load_scales(quad, octet);
  return piece;
}

fn piece_values(piece: Piece, r: u32) -> mat2x4f {
  let codes = piece.codes[r] ^ vec2u(0x80808080u);
  return mat2x4f(byte_fields(codes.x, 255u, 0u, 128.0), byte_fields(codes.y, 255u, 0u, 128.0));
}

fn piece_bytes(piece: Piece, r: u32) -> vec2u {
  return piece.codes[r];
}
