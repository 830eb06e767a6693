// The product for a few rows, where reading the weights is the cost. A team of LANES threads shares QUADS quads of
// weights and strides along them. An RMS norm is folded in: its factor commutes with the product. An `inputs_`
// fragment loads the inputs, and a `rows_` fragment says how they are held and multiplies them.
@import(numbers)
@import(totals)

@if(NORM) var<storage> norm_scale: array<mat2x4f>;

const GROUP_QUADS = THREADS / LANES * QUADS;
const RAGGED = OCTETS % (LANES * DEPTH) != 0u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let lane = thread % LANES;
  let team = thread / LANES;
  let first_quad = group.y * GROUP_QUADS + team * QUADS;
  let first_row = group.x * ROWS;  // workgroups that read the same weights start together

  let emitted_quad = group.y * GROUP_QUADS + thread;
  let emits = thread < GROUP_QUADS && emitted_quad < SLAB_QUADS;
  var extras: array<Extras, ROWS>;
  if (emits) {
    @unroll(i, ROWS) { extras[i] = load_extras(first_row + i, FIRST_QUAD + emitted_quad); }
  }

  var sums: array<array<vec4f, QUADS>, ROWS>;
  var squares: vec4f;  // one for each row
  for (var start = lane; start < OCTETS; start += LANES * DEPTH) {
    var pieces: array<array<Piece, QUADS>, DEPTH>;
    @unroll(d, DEPTH) {
      let octet = select(start + d * LANES, min(start + d * LANES, OCTETS - 1u), RAGGED);
      @unroll(q, QUADS) { pieces[d][q] = load_piece(min(first_quad + q, SLAB_QUADS - 1u), octet); }
    }
    @unroll(d, DEPTH) {
      let octet = select(start + d * LANES, min(start + d * LANES, OCTETS - 1u), RAGGED);
      @unroll(i, ROWS) {
        var x = load_inputs((first_row + i) * OCTETS + octet);
        if (RAGGED) { x *= f32(start + d * LANES < OCTETS); }
        @if(NORM) {
          squares[i] = add_dot(add_dot(squares[i], x[0], x[0]), x[1], x[1]);
          x = mat2x4f(x[0] * norm_scale[octet][0], x[1] * norm_scale[octet][1]);
        }
        let inputs = encode_inputs(x);
        @unroll(q, QUADS) { sums[i][q] += piece_scales(pieces[d][q]) * multiply_piece(pieces[d][q], inputs); }
        @if(OFFSETS) @unroll(q, QUADS) { sums[i][q] -= piece_offsets(pieces[d][q]) * sum_of(x[0] + x[1]); }
      }
    }
  }

  @unroll(i, ROWS) {
    if (i > 0u) { workgroupBarrier(); }
    @unroll(q, QUADS) { set_term(team * QUADS + q, lane, sums[i][q]); }
    @if(NORM) if (team == 0u) { set_term(GROUP_QUADS, lane, squares); }
    fold_terms(thread);
    if (emits) {
      var sum = total(thread);
      @if(NORM) sum *= inverseSqrt(total(GROUP_QUADS)[i] / f32(WIDTH) + EPSILON);
      emit(first_row + i, FIRST_QUAD + emitted_quad, sum, extras[i]);
    }
  }
}
