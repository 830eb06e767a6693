// An f16 scale for every 32 columns, the four rows of a quad side by side.
var<storage> weight_scales: array<vec2u>;

fn load_scales(quad: u32, octet: u32) -> vec2u {
  return weight_scales[quad * (OCTETS / 4u) + octet / 4u];
}

fn piece_scales(piece: Piece) -> vec4f {
  return vec4f(unpack2x16float(piece.scales.x), unpack2x16float(piece.scales.y));
}
