// What is noted for a sequence, as offsets from its `notes_start`.
const SEEN = 0u;  // for each token, the top bit says it is in the prompt and the rest count how often it was generated
const BIASES = VOCABULARY;
const MASKED_POSITION = 2u * VOCABULARY;  // plus one, or zero for none
const MASK = MASKED_POSITION + 1u;

var<storage, read_write> notes: array<u32>;
