// Runs the cases that tests/attention_cases.py writes. Node and browsers share this file.
const [MAP_READ, COPY_SRC, COPY_DST, STORAGE] = [0x1, 0x4, 0x8, 0x80];
const GUARD_BYTES = 256;
const GUARD = 0xff; // a NaN in every type

/** `read(extension)` gives a file's ArrayBuffer. */
export async function loadCases(read) {
  const blob = await read(".bin");
  return JSON.parse(new TextDecoder().decode(await read(".json")), (_, value) =>
    value?.dtype ? { ...value, data: new Uint8Array(blob, value.start, value.end - value.start) } : value,
  );
}

function numbers({ data, dtype }) {
  const { buffer } = data.slice();
  if (dtype === "bfloat16") return new Float32Array(Uint32Array.from(new Uint16Array(buffer), (x) => x << 16).buffer);
  return new { float16: Float16Array, float32: Float32Array, float64: Float64Array }[dtype](buffer);
}

function compare(item, outputs) {
  for (const [name, wanted] of Object.entries(item.expected)) {
    const [actual, expected, tolerance] = [outputs[name], wanted, item.tolerance[name]].map(numbers);
    if (`${outputs[name].shape}` !== `${wanted.shape}`) throw new Error(`${name} has the shape ${outputs[name].shape}`);
    const wrong = expected.findIndex(
      (value, i) => !(actual[i] === value || Math.abs(actual[i] - value) <= tolerance[i]),
    );
    if (wrong >= 0)
      throw new Error(`${name}[${wrong}] is ${actual[wrong]}, not ${expected[wrong]} ± ${tolerance[wrong]}`);
  }
}

function guarded(device, length, data = []) {
  const bytes = new Uint8Array(Math.ceil(length / 4) * 4 + 2 * GUARD_BYTES).fill(GUARD);
  bytes.set(data, GUARD_BYTES);
  const buffer = device.createBuffer({ size: bytes.length, usage: STORAGE | COPY_SRC | COPY_DST });
  device.queue.writeBuffer(buffer, 0, bytes);
  return { buffer, offset: GUARD_BYTES, length };
}

export async function readBuffer(device, buffer) {
  const staging = device.createBuffer({ size: buffer.size, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(MAP_READ);
  const bytes = new Uint8Array(staging.getMappedRange()).slice();
  staging.destroy();
  return bytes;
}

const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v, k)]));

/** Every tensor lies between guard bytes, and outputs start as NaN. */
async function onBuffers(attention, item, options) {
  const { device } = options;
  const inputs = mapValues(item.inputs, ({ data, shape, dtype }) => ({
    ...guarded(device, data.length, data),
    shape,
    dtype,
  }));
  const into = mapValues(item.expected, ({ data }, name) => {
    const { dtype } = item.inputs[name === "present_value" ? "V" : "Q"];
    return guarded(device, (data.length / 8) * (dtype === "float32" ? 4 : 2));
  });
  try {
    const outputs = await attention(inputs, item.attributes, { ...options, into });
    for (const [name, output] of Object.entries(outputs)) {
      const bytes = await readBuffer(device, output.buffer);
      const end = GUARD_BYTES + into[name].length;
      const guards = [...bytes.subarray(0, GUARD_BYTES), ...bytes.subarray(end)];
      if (guards.some((byte) => byte !== GUARD)) throw new Error(`the guard bytes around ${name} changed`);
      output.data = bytes.subarray(GUARD_BYTES, end);
    }
    return outputs;
  } finally {
    for (const { buffer } of [...Object.values(inputs), ...Object.values(into)]) buffer.destroy();
  }
}

/** Gives a line for each failure, and how many cases passed. The rest were refused by a forced variant. */
export async function runCases(attention, cases, options) {
  const result = { passed: 0, failures: [] };
  for (const item of cases) {
    const all = { ...options, outputs: Object.keys(item.expected) };
    try {
      compare(
        item,
        await (all.device.queue ? onBuffers(attention, item, all) : attention(item.inputs, item.attributes, all)),
      );
      result.passed++;
    } catch (error) {
      if (!(options.variant && error.kind === "unsupported")) result.failures.push(`${item.name}: ${error.message}`);
    }
  }
  return result;
}

/** A device with all that the adapter has of the tiers' features, and default limits. */
export async function requestDevice(gpu, requiredLimits = {}) {
  const adapter = await gpu.requestAdapter();
  const wanted = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"];
  return adapter.requestDevice({
    requiredFeatures: wanted.filter((name) => adapter.features.has(name)),
    requiredLimits,
  });
}
