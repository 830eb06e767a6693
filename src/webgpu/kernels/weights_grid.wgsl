// Every quantized type. repack.h has the layout.
@import(numbers)

@if(LOW_2) alias Codes = vec2u;
@if(LOW_4) alias Codes = vec4u;
@if(LOW_8) alias Codes = array<vec4u, 2>;
var<storage> weight_codes: array<Codes>;
var<storage> weight_scales: array<vec2u>;

struct Piece {
  codes: Codes,
  scales: vec2u,
  @if(OFFSETS) offsets: vec2u,
  @if(GROUPED) group: vec2u,
  @if(HIGH) high: vec2u,
}

// One or two words of a block's record.
fn load_words(record: u32, word: u32, count: u32) -> vec2u {
  if (count == 2u) { return weight_scales[record + word / 2u]; }
  return vec2u(weight_scales[record + word / 2u][word % 2u]);
}

fn load_piece(quad: u32, octet: u32) -> Piece {
  let record = (quad * (OCTETS / BLOCK_OCTETS) + octet / BLOCK_OCTETS) * RECORD_PAIRS;
  let inner = octet % BLOCK_OCTETS;
  var piece: Piece;
  piece.codes = weight_codes[quad * OCTETS + octet];
  piece.scales = weight_scales[record];
  @if(OFFSETS) piece.offsets = weight_scales[record + 1u];
  @if(GROUPED) piece.group = load_words(record, GROUPS_AT + inner / GROUP_OCTETS * GROUP_WORDS, GROUP_WORDS);
  @if(HIGH) piece.high = load_words(record, HIGH_AT + inner * HIGH_BITS, HIGH_BITS);
  return piece;
}

fn low_word(piece: Piece, stream: u32) -> u32 {
  @if(LOW_8) return piece.codes[stream / 4u][stream % 4u];
  @if(!LOW_8) return piece.codes[stream * LOW_BITS / 8u];
}

fn plane_bytes(word: u32, stream: u32, bits: u32) -> u32 {
  return (word >> (stream * bits % 8u)) & (((1u << bits) - 1u) * 0x01010101u);
}

fn stream_bytes(piece: Piece, stream: u32) -> u32 {
  var bytes = plane_bytes(low_word(piece, stream), stream, LOW_BITS);
  @if(HIGH) bytes |= plane_bytes(piece.high[stream * HIGH_BITS / 8u], stream, HIGH_BITS) << LOW_BITS;
  @if(TABLE) {
    const TABLE_AT = SLAB_QUADS * OCTETS / BLOCK_OCTETS * RECORD_PAIRS;
    var levels = 0u;
    @unroll(i, 4) { levels += weight_scales[TABLE_AT + ((bytes >> (8u * i)) & 15u)].x << (8u * i); }
    bytes = levels;
  }
  return bytes;
}

fn signed_bytes(word: u32) -> vec4f {
  return byte_fields(word ^ 0x80808080u, 255u, 0u, 128.0);
}

fn stream_values(piece: Piece, stream: u32) -> vec4f {
  if (LOW_8 || TABLE) { return signed_bytes(stream_bytes(piece, stream)); }
  if (HIGH) { return byte_fields(stream_bytes(piece, stream), 255u, 0u, f32(BYTE_ZERO)); }
  return byte_fields(low_word(piece, stream), (1u << LOW_BITS) - 1u, stream * LOW_BITS % 8u, f32(BYTE_ZERO));
}

fn piece_bytes(piece: Piece, r: u32) -> vec2u {
  return vec2u(stream_bytes(piece, 2u * r), stream_bytes(piece, 2u * r + 1u));
}

fn piece_values(piece: Piece, r: u32) -> mat2x4f {
  return mat2x4f(stream_values(piece, 2u * r), stream_values(piece, 2u * r + 1u));
}

fn unpack_quad(halves: vec2u) -> vec4f {
  return vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y));
}

// A group with one word for both has its scales in the low halves of the bytes.
const GROUP_MASK = select(15u, 255u, GROUP_WORDS == 2u);

fn piece_scales(piece: Piece) -> vec4f {
  var scales = unpack_quad(piece.scales);
  @if(GROUPED) @if(OFFSETS) scales *= byte_fields(piece.group.x, GROUP_MASK, 0u, 0.0);
  @if(GROUPED) @if(!OFFSETS) scales *= signed_bytes(piece.group.x);
  return scales;
}

@if(OFFSETS) fn piece_offsets(piece: Piece) -> vec4f {
  var offsets = unpack_quad(piece.offsets);
  @if(GROUPED) offsets *= byte_fields(piece.group.y, GROUP_MASK, select(4u, 0u, GROUP_WORDS == 2u), 0.0);
  return offsets;
}

fn piece_weights(piece: Piece, r: u32) -> mat2x4f {
  var weights = piece_values(piece, r) * piece_scales(piece)[r];
  @if(OFFSETS) weights -= mat2x4f(vec4f(piece_offsets(piece)[r]), vec4f(piece_offsets(piece)[r]));
  return weights;
}
