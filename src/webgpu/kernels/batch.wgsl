// What the host says about a step. Entry i holds its i-th row and, apart from that, its i-th output.
struct Row { token: u32, sequence: u32, position: u32, cache_start: u32 }
struct Output { row: u32, sequence: u32, draw: f32, slot: u32 }
// The sequence's rows in the step begin at `run_start`. Recurrent ops load a copy of its state before that row, and
// store one after this row.
struct Past { ring_start: u32, run_start: u32, load: u32, store: u32 }
struct Entry { row: Row, output: Output, past: Past }

const NO_COPY = 0xffffffffu;

var<uniform> batch: array<Entry, 512>;
