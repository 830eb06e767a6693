// Puts rows that are quantized already in the order that prepare.wgsl gives. A unit is either 32 int8 codes, which are
// copied, or eight floats from an `inputs_` fragment.
@if(CODES) var<storage> input: array<vec4u>;
@if(CODES) @if(INPUT_GROUPS) var<storage> input_group_scales: array<f32>;
@if(CODES) @if(INPUT_GROUPS) var<storage, read_write> operand_scales: array<f32>;
var<storage, read_write> operand: array<vec4u>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let job = id.y * groups.x * THREADS + id.x;
  if (job >= ROWS * UNITS) { return; }
  let row = job / UNITS;
  let index = (row / TILE_ROWS * UNITS + job % UNITS) * TILE_ROWS + row % TILE_ROWS;
  @if(CODES) @unroll(i, 2) { operand[index * 2u + i] = input[job * 2u + i]; }
  @if(CODES) @if(INPUT_GROUPS) operand_scales[index] = input_group_scales[job];
  @if(!CODES) let values = load_inputs(job);
  @if(!CODES) @unroll(i, 2) { operand[index * 2u + i] = bitcast<vec4u>(values[i]); }
}
