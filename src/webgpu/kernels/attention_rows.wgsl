// An online softmax for a few rows, as in decoding. A workgroup takes ROWS rows of a stream and every SPLITS-th chunk
// of its keys. A team of LANES threads takes DEPTH x 4 keys of a chunk, an octet a thread.
@import(attention)
@import(attention_finish)
@import(totals)

const TEAMS = THREADS / LANES;
const CHUNK = TEAMS * DEPTH * 4u;
const SETS = ROWS * DEPTH;
const WEIGHT_TOTAL = LANES * 2u;

var<workgroup> octet_dots: array<vec4f, SETS * THREADS>;
var<workgroup> scores: array<vec4f, SETS * TEAMS>;
var<workgroup> peaks: array<atomic<u32>, ROWS>;

fn gather_scores(stream: Stream, first_row: u32, start: u32, thread: u32) {
  for (var job = thread; job < SETS * TEAMS; job += THREADS) {
    let row = job / (TEAMS * DEPTH);
    let query = query_at(stream, first_row + row);
    var dots = vec4f();
    // Each job starts at another octet, to spread over memory banks.
    @unroll(octet, LANES) { dots += octet_dots[job * LANES + (job + octet) % LANES]; }
    let gathered = scores_of(query, start + job % (TEAMS * DEPTH) * 4u, dots);
    scores[job] = gathered;
    atomicMax(&peaks[row], to_ordered(highest(gathered)));
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32) {
  let octet = thread % LANES;
  let team = thread / LANES;
  let stream = open_stream(group.x);
  let first_row = group.y * ROWS;
  let range = key_range(stream, first_row, ROWS);

  if (thread < ROWS) { atomicStore(&peaks[thread], 0u); }

  var query: array<mat2x4f, ROWS>;
  var sums: array<mat2x4f, ROWS>;
  var weight_sums: array<f32, ROWS>;
  var peak: array<f32, ROWS>;
  @unroll(r, ROWS) {
    query[r] = padded_query(load_query(query_at(stream, first_row + r), octet), octet);
    peak[r] = NO_PEAK;
  }

  for (var start = range.x + group.z * CHUNK; start < range.y; start += SPLITS * CHUNK) {
    var keys: array<array<Key, 4>, DEPTH>;
    var values: array<array<Value, 4>, DEPTH>;
    @unroll(d, DEPTH) {
      let own = min(start + (d * TEAMS + team) * 4u + vec4u(0u, 1u, 2u, 3u), vec4u(range.y - 1u));
      @unroll(i, 4) { keys[d][i] = load_key(stream, own[i], octet); }
      @unroll(i, 4) { values[d][i] = load_value(stream, own[i], octet); }
    }
    @unroll(d, DEPTH) {
      var dots: array<vec4f, ROWS>;
      @unroll(i, 4) {
        let key = key_values(keys[d][i]);
        @unroll(r, ROWS) { dots[r][i] = add_dot(dot(query[r][0], key[0]), query[r][1], key[1]); }
      }
      @unroll(r, ROWS) { octet_dots[(r * DEPTH + d) * THREADS + thread] = dots[r]; }
    }
    workgroupBarrier();
    gather_scores(stream, first_row, start, thread);
    workgroupBarrier();

    @unroll(r, ROWS) {
      let raised = max(peak[r], from_ordered(atomicLoad(&peaks[r])));
      let fade = exp2(peak[r] - raised);
      peak[r] = raised;
      sums[r] *= fade;
      weight_sums[r] *= fade;
    }
    @unroll(d, DEPTH) {
      var weights: array<vec4f, ROWS>;
      @unroll(r, ROWS) {
        weights[r] = exp2(scores[(r * DEPTH + d) * TEAMS + team] - peak[r]);
        weight_sums[r] += sum_of(weights[r]);
      }
      @unroll(i, 4) {
        let value = value_values(values[d][i]);
        @unroll(r, ROWS) { sums[r] += value * weights[r][i]; }
      }
    }
  }

  @unroll(r, ROWS) {
    if (r > 0u) { workgroupBarrier(); }
    @unroll(i, 2) { set_term(octet * 2u + i, team, sums[r][i]); }
    if (octet == 0u) { set_term(WEIGHT_TOTAL, team, vec4f(weight_sums[r])); }
    fold_terms(thread);
    for (var quad = thread; quad < WEIGHT_TOTAL; quad += THREADS) {
      let place = Place(group.x, groups.x, first_row + r, group.z);
      finish(place, quad, total(quad), vec2f(peak[r], total(WEIGHT_TOTAL).x));
    }
  }
}
