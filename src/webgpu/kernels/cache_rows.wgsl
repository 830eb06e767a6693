// Where a row's sequence is in the cache. A sliding window's positions go round a ring.
@import(batch)

// Kernels that only read the cache may run on the output rows alone.
fn entry_of(row: u32) -> u32 {
  @if(SELECTED) return batch[row].output.row;
  @if(!SELECTED) return row;
}

fn position_of(row: u32) -> u32 {
  return batch[entry_of(row)].row.position;
}

fn cache_start(row: u32) -> u32 {
  @if(WINDOWED) return batch[entry_of(row)].past.ring_start;
  @if(!WINDOWED) return batch[entry_of(row)].row.cache_start;
}

fn cache_offset(position: u32) -> u32 {
  @if(WINDOWED) return position % RING;
  @if(!WINDOWED) return position;
}
