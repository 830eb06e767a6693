// Hands a sampled token to the host and to the sequence's next step.
@import(sample_notes)

var<storage, read_write> sampled: array<u32>;
var<storage, read_write> last_sampled: array<u32>;

fn deliver(output: u32, token: u32, broken: bool) {
  let usable = select(token, 0u, broken);
  sampled[batch[output].output.slot] = select(token, 0xffffffffu, broken);
  last_sampled[batch[output].output.sequence] = usable;
  @if(COUNTS) notes[settings_of(output).notes_start + SEEN + usable] += 1u;
}
