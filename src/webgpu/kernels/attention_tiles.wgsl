// Flash attention for consecutive rows of one sequence. A team of HEAD_OCTETS threads takes four rows of one head: each
// thread scores THREAD_KEYS keys of a chunk, then sums one octet of all its values.
@import(attention)
@import(attention_output)

const TEAMS = THREADS / HEAD_OCTETS;
const TILE_ROWS = TEAMS * 4u;
const CACHED_STRIDE = HEAD_OCTETS + 1u;  // odd strides spread over memory banks
const QUERY_STRIDE = HEAD_OCTETS * 8u + 1u;
const WEIGHT_STRIDE = CHUNK + 1u;

var<workgroup> tile_queries: array<vec4f, TEAMS * QUERY_STRIDE>;  // [team][column], its four rows side by side
var<workgroup> tile_cached: array<Cached, CHUNK * CACHED_STRIDE>;  // a chunk's keys, then its values
var<workgroup> tile_weights: array<vec4f, TEAMS * WEIGHT_STRIDE>;
var<workgroup> peaks: array<atomic<u32>, TILE_ROWS>;

alias Fetched = array<Cached, LOADS>;

// `first` is the index of the thread's octet at position 0.
fn fetch(first: u32, start: u32, team: u32, last: u32) -> Fetched {
  var fetched: Fetched;
  @unroll(i, LOADS) { fetched[i] = load_cached(first + key_index(min(start + team + i * TEAMS, last), 0u, 0u)); }
  return fetched;
}

fn stage(team: u32, octet: u32, fetched: Fetched) {
  @unroll(i, LOADS) {
    let key = team + i * TEAMS;
    if (CHUNK % TEAMS == 0u || key < CHUNK) { tile_cached[key * CACHED_STRIDE + octet] = fetched[i]; }
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32) {
  let lane = thread % HEAD_OCTETS;
  let team = thread / HEAD_OCTETS;
  let head = group.x;
  let tile_row = (groups.y - 1u - group.y) * TILE_ROWS;  // the tiles with the most keys start first
  let row = tile_row + team * 4u;
  let first = batch[tile_row].row;
  let last = batch[tile_row + TILE_ROWS - 1u].row.position;

  if (thread < TILE_ROWS) { atomicStore(&peaks[thread], 0u); }

  var positions: vec4u;
  var query: array<mat2x4f, 4>;
  @unroll(i, 4) {
    positions[i] = batch[row + i].row.position;
    query[i] = load_query(row + i, head, lane);
  }
  @unroll(c, 8) {
    tile_queries[team * QUERY_STRIDE + lane * 8u + c] =
        vec4f(query[0][c / 4u][c % 4u], query[1][c / 4u][c % 4u], query[2][c / 4u][c % 4u], query[3][c / 4u][c % 4u]);
  }

  var sums: array<vec4f, 8>;  // [column], the four rows side by side, as in all that follows
  var weight_sums = vec4f();
  var peak = vec4f(NO_PEAK);
  var fetched = fetch(key_index(first.cache_start, head, lane), first_visible(first.position), team, last);
  for (var start = first_visible(first.position); start <= last; start += CHUNK) {
    stage(team, lane, fetched);
    workgroupBarrier();
    fetched = fetch(value_index(first.cache_start, head, lane), start, team, last);

    var scores: array<vec4f, THREAD_KEYS>;
    @unroll(k, THREAD_KEYS) { scores[k] = vec4f(); }
    for (var octet = 0u; octet < HEAD_OCTETS; octet++) {
      var q: array<vec4f, 8>;
      @unroll(c, 8) { q[c] = tile_queries[team * QUERY_STRIDE + octet * 8u + c]; }
      @unroll(k, THREAD_KEYS) {
        let key = cached_values(tile_cached[(lane + k * HEAD_OCTETS) * CACHED_STRIDE + octet]);
        @unroll(c, 8) { scores[k] += q[c] * key[c / 4u][c % 4u]; }
      }
    }
    var raised = peak;
    @unroll(k, THREAD_KEYS) {
      scores[k] = select(vec4f(LOWEST), scores[k], visible(vec4u(start + lane + k * HEAD_OCTETS), positions));
      raised = max(raised, scores[k]);
    }
    @unroll(i, 4) {
      if (raised[i] > peak[i]) { atomicMax(&peaks[team * 4u + i], to_ordered(raised[i])); }
    }
    workgroupBarrier();

    @unroll(i, 4) { raised[i] = from_ordered(max(to_ordered(peak[i]), atomicLoad(&peaks[team * 4u + i]))); }
    let fade = weights_of(peak, raised);
    peak = raised;
    weight_sums *= fade;
    @unroll(c, 8) { sums[c] *= fade; }
    @unroll(k, THREAD_KEYS) {
      let weights = weights_of(scores[k], peak);
      weight_sums += weights;
      tile_weights[team * WEIGHT_STRIDE + lane + k * HEAD_OCTETS] = weights;
    }
    stage(team, lane, fetched);
    workgroupBarrier();
    fetched = fetch(key_index(first.cache_start, head, lane), start + CHUNK, team, last);

    for (var key = 0u; key < CHUNK; key += 4u) {
      @unroll(k, 4) {
        let weights = tile_weights[team * WEIGHT_STRIDE + key + k];
        let value = cached_values(tile_cached[(key + k) * CACHED_STRIDE + lane]);
        @unroll(c, 8) { sums[c] += weights * value[c / 4u][c % 4u]; }
      }
    }
    workgroupBarrier();
  }

  tile_weights[team * WEIGHT_STRIDE + lane] = weight_sums;
  workgroupBarrier();
  var weight_total = vec4f();
  @unroll(other, HEAD_OCTETS) { weight_total += tile_weights[team * WEIGHT_STRIDE + other]; }
  @unroll(i, 4) {
    @unroll(part, 2) {
      let quad = vec4f(sums[part * 4u][i], sums[part * 4u + 1u][i], sums[part * 4u + 2u][i], sums[part * 4u + 3u][i]);
      store_output(row + i, head, lane * 2u + part, quad / weight_total[i]);
    }
  }
}
