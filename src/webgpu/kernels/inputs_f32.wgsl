var<storage> input: array<mat2x4f>;

fn load_inputs(octet: u32) -> mat2x4f {
  return input[octet];
}
