@import(numbers)
@import(weights_scaled)

// A word a row. Byte b holds column b in its low half and column 4 + b in its high half.
var<storage> weight_codes: array<vec4u>;
const BYTE_ZERO = 8u;
struct Piece { codes: vec4u, scales: vec2u }

fn load_piece(quad: u32, octet: u32) -> Piece {
  return Piece(weight_codes[quad * OCTETS + octet], load_scales(quad, octet));
}

fn piece_values(piece: Piece, r: u32) -> mat2x4f {
  return mat2x4f(byte_fields(piece.codes[r], 15u, 0u, 8.0), byte_fields(piece.codes[r], 15u, 4u, 8.0));
}

fn piece_bytes(piece: Piece, r: u32) -> vec2u {
  return vec2u(piece.codes[r], piece.codes[r] >> 4u) & vec2u(0x0f0f0f0fu);
}
