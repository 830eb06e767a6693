// Attention for rows on their own, as in decoding. A workgroup takes GROUP_HEADS heads that share their keys, and every
// `splits`-th chunk of keys. A team of HEAD_OCTETS threads takes DEPTH x 4 keys of a chunk, an octet a thread.
@import(attention)
@import(totals)
@if(!SPLIT) @import(attention_output)

// For each split, a head's unnormalized sums and then (peak, sum of weights).
@if(SPLIT) var<storage, read_write> partials: array<vec4f>;

const TEAMS = THREADS / HEAD_OCTETS;
const CHUNK = TEAMS * DEPTH * 4u;
const SETS = GROUP_HEADS * DEPTH;
const WEIGHT_TOTAL = HEAD_OCTETS * 2u;

var<workgroup> octet_scores: array<vec4f, SETS * THREADS>;
var<workgroup> scores: array<vec4f, SETS * TEAMS>;
var<workgroup> peaks: array<atomic<u32>, GROUP_HEADS>;

fn keys_of(start: u32, d: u32, team: u32) -> vec4u {
  return start + (d * 4u + vec4u(0u, 1u, 2u, 3u)) * TEAMS + team;
}

fn gather_scores(thread: u32, start: u32, position: u32) {
  for (var job = thread; job < SETS * TEAMS; job += THREADS) {
    var sum = vec4f();
    // Each job starts at another octet, to spread over memory banks.
    @unroll(octet, HEAD_OCTETS) { sum += octet_scores[job * HEAD_OCTETS + (job + octet) % HEAD_OCTETS]; }
    sum = select(vec4f(LOWEST), sum, visible(keys_of(start, job / TEAMS % DEPTH, job % TEAMS), vec4u(position)));
    scores[job] = sum;
    atomicMax(&peaks[job / (TEAMS * DEPTH)], to_ordered(max(max(sum.x, sum.y), max(sum.z, sum.w))));
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32) {
  let octet = thread % HEAD_OCTETS;
  let team = thread / HEAD_OCTETS;
  let head = group.x * GROUP_HEADS;
  let row = batch[group.z].row;

  if (thread < GROUP_HEADS) { atomicStore(&peaks[thread], 0u); }

  var query: array<mat2x4f, GROUP_HEADS>;
  var sums: array<mat2x4f, GROUP_HEADS>;
  var weight_sums: array<f32, GROUP_HEADS>;
  var peak: array<f32, GROUP_HEADS>;
  @unroll(h, GROUP_HEADS) {
    query[h] = load_query(group.z, head + h, octet);
    peak[h] = NO_PEAK;
  }

  for (var start = first_visible(row.position) + group.y * CHUNK; start <= row.position; start += groups.y * CHUNK) {
    var keys: array<array<Cached, 4>, DEPTH>;
    var values: array<array<Cached, 4>, DEPTH>;
    @unroll(d, DEPTH) {
      let cache_rows = row.cache_start + min(keys_of(start, d, team), vec4u(row.position));
      @unroll(i, 4) { keys[d][i] = load_cached(key_index(cache_rows[i], head, octet)); }
      @unroll(i, 4) { values[d][i] = load_cached(value_index(cache_rows[i], head, octet)); }
    }
    @unroll(d, DEPTH) {
      var dots: array<vec4f, GROUP_HEADS>;
      @unroll(i, 4) {
        let key = cached_values(keys[d][i]);
        @unroll(h, GROUP_HEADS) { dots[h][i] = add_dot(dot(query[h][0], key[0]), query[h][1], key[1]); }
      }
      @unroll(h, GROUP_HEADS) { octet_scores[(h * DEPTH + d) * THREADS + thread] = dots[h]; }
    }
    workgroupBarrier();
    gather_scores(thread, start, row.position);
    workgroupBarrier();

    @unroll(h, GROUP_HEADS) {
      let raised = max(peak[h], from_ordered(atomicLoad(&peaks[h])));
      let fade = exp2(peak[h] - raised);
      peak[h] = raised;
      sums[h] *= fade;
      weight_sums[h] *= fade;
    }
    @unroll(d, DEPTH) {
      var weights: array<vec4f, GROUP_HEADS>;
      @unroll(h, GROUP_HEADS) {
        weights[h] = weights_of(scores[(h * DEPTH + d) * TEAMS + team], vec4f(peak[h]));
        weight_sums[h] += sum_of(weights[h]);
      }
      @unroll(i, 4) {
        let value = cached_values(values[d][i]);
        @unroll(h, GROUP_HEADS) { sums[h] += value * weights[h][i]; }
      }
    }
  }

  @unroll(h, GROUP_HEADS) {
    if (h > 0u) { workgroupBarrier(); }
    @unroll(i, 2) { set_term(octet * 2u + i, team, sums[h][i]); }
    if (octet == 0u) { set_term(WEIGHT_TOTAL, team, vec4f(weight_sums[h])); }
    fold_terms(thread);
    for (var quad = thread; quad < TOTALS; quad += THREADS) {
      @if(SPLIT) {
        let first = ((group.z * HEADS + head + h) * groups.y + group.y) * TOTALS;
        partials[first + quad] = select(total(quad), vec4f(peak[h], total(quad).yzw), quad == WEIGHT_TOTAL);
      }
      @if(!SPLIT) if (quad < WEIGHT_TOTAL) { store_output(group.z, head + h, quad, total(quad) / total(WEIGHT_TOTAL)); }
    }
  }
}
