// Copies between two views of rank four: it joins a past with new keys, pads heads and masks, and narrows scores.
// With WIDE it moves aligned units of 16 bytes. Otherwise a thread fills one word of a destination row.
@import(attention_rounding)

// As attention/plan_builder.cpp writes it. Strides and offsets count elements, or with WIDE, units.
struct Copy {
  extent: vec4u,  // the last is the number of threads for a row
  source_strides: vec4u, destination_strides: vec4u,
  source_offset: u32, destination_offset: u32,
  source_width: u32, destination_width: u32,  // zeros fill the difference
  source_bytes: u32, destination_bytes: u32,
  conversion: u32,
}
var<uniform> copy: Copy;

@if(WIDE) var<storage> source: array<vec4u>;
@if(WIDE) var<storage, read_write> destination: array<vec4u>;
@if(!WIDE) var<storage> source: array<u32>;
@if(!WIDE) var<storage, read_write> destination: array<atomic<u32>>;

const TO_F16 = 1u;
const TO_BF16 = 2u;
const FROM_SIGNED = 3u;
const FROM_UNSIGNED = 4u;

@if(!WIDE) fn converted(index: u32) -> u32 {
  let bit_count = min(copy.source_bytes, 4u) * 8u;
  let byte = index * copy.source_bytes;
  let low = extractBits(source[byte / 4u], byte % 4u * 8u, bit_count);
  let signed_low = extractBits(i32(low), 0u, bit_count);
  var high = select(0u, u32(signed_low >> 31u), copy.conversion == FROM_SIGNED);
  if (copy.source_bytes == 8u) { high = source[byte / 4u + 1u]; }
  let fits = i32(high) == signed_low >> 31u;
  switch (copy.conversion) {
    case TO_F16: { return f16_bits(vec4u(low)).x; }
    case TO_BF16: { return bf16_bits(vec4u(low)).x; }
    case FROM_SIGNED: { return bitcast<u32>(select(f32(i32(high)) * 4294967296.0 + f32(low), f32(signed_low), fits)); }
    case FROM_UNSIGNED: { return bitcast<u32>(f32(high) * 4294967296.0 + f32(low)); }
    default: { return low; }
  }
}

// A word at the end of a row may be shared with another row, or with bytes that are not ours to change.
@if(!WIDE) fn copy_word(source_row: u32, destination_row: u32, word: u32) {
  let per_word = 4u / copy.destination_bytes;
  let bit_count = copy.destination_bytes * 8u;
  let index = destination_row / per_word + word;
  var bits = 0u;
  var owned = 0u;
  for (var i = 0u; i < per_word; i++) {
    let column = index * per_word + i - destination_row;  // wraps before the row
    if (column < copy.destination_width) { owned |= (0xffffffffu >> (32u - bit_count)) << (i * bit_count); }
    if (column < copy.source_width) {
      bits |= converted(source_row + column * copy.source_strides.w) << (i * bit_count);
    }
  }
  if (owned == 0xffffffffu) {
    atomicStore(&destination[index], bits);
  } else if (owned != 0u) {
    atomicAnd(&destination[index], ~owned);
    atomicOr(&destination[index], bits);
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let job = id.y * groups.x * THREADS + id.x;
  let row = job / copy.extent.w;
  let place = vec3u(row / copy.extent.z / copy.extent.y, row / copy.extent.z % copy.extent.y, row % copy.extent.z);
  if (place.x >= copy.extent.x) { return; }
  let source_row = copy.source_offset + dot(place, copy.source_strides.xyz);
  let destination_row = copy.destination_offset + dot(place, copy.destination_strides.xyz);
  @if(WIDE) destination[destination_row + job % copy.extent.w] = source[source_row + job % copy.extent.w];
  @if(!WIDE) copy_word(source_row, destination_row, job % copy.extent.w);
}
