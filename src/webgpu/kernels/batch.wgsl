// What the host says about a step. Entry i holds its i-th row and, apart from that, its i-th output.
struct Row { token: u32, sequence: u32, position: u32, cache_start: u32 }
struct Output { row: u32, sequence: u32, draw: f32, slot: u32 }
struct Entry { row: Row, output: Output }

var<uniform> batch: array<Entry, 512>;
