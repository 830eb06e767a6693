// The state of a softmax over some of a row's keys: their peak score, the total of their weights 2^(score - peak), and
// the sums of their weighted values. States merge by fading each to the highest peak.
@import(numbers)

const LOG2_E = 1.4426950408889634;
// Every score is above NO_PEAK, so a hidden key weighs nothing even before any other is seen. No difference overflows.
const HIDDEN = -2.0e38;
const NO_PEAK = -1.0e38;

// In memory a state is (peak, total) and then its sums.
const STATE_QUADS = VALUE_OCTETS * 2u + 1u;

struct Place { stream: u32, streams: u32, row: u32, split: u32 }

fn state_index(place: Place) -> u32 {
  return ((place.row * place.streams + place.stream) * SPLITS + place.split) * STATE_QUADS;
}

fn highest(scores: vec4f) -> f32 {
  return max(max(scores.x, scores.y), max(scores.z, scores.w));
}

// A row with nothing to attend to gives zeros.
fn normalized(sums: vec4f, total: f32) -> vec4f {
  return select(sums * (1.0 / total), vec4f(), total == 0.0);
}
