// The inputs of an attention case, and some rows of its result in f64.
const { MAP_READ, COPY_SRC, COPY_DST, STORAGE } = GPUBufferUsage;
const POOL = 1_000_003;
/** Over twice an H100's L2 cache. */
const ROTATED_BYTES = 128 << 20;

export const count = (shape) => shape.reduce((a, b) => a * b, 1);
const arrayOf = (dtype) => (dtype === "f16" ? Float16Array : Float32Array);

const noise = Float32Array.from({ length: POOL }, Math.random);
const pools = new Map();
/** Queries make the softmax peaked. Values have a mean, so a chain's later queries do not fade to zero. */
const RANGES = {
  Q: [-4, 4],
  K: [-2, 2],
  V: [-0.5, 1.5],
  past_key: [-1.9, 2.1],
  past_value: [-0.6, 1.4],
  mask: [-3, 1],
};

function random(name, dtype, length) {
  const [low, high] = RANGES[name];
  const shift = Object.keys(RANGES).indexOf(name) * 77_777;
  if (!pools.has(name + dtype)) {
    const pool = new (arrayOf(dtype))(POOL);
    for (let i = 0; i < POOL; i++) pool[i] = low + (high - low) * noise[(i + shift) % POOL];
    pools.set(name + dtype, pool);
  }
  const values = new (arrayOf(dtype))(length + (length % 2));
  for (let i = 0; i < length; i += POOL) values.set(pools.get(name + dtype).subarray(0, length - i), i);
  return values;
}

export async function download(device, buffer, size) {
  const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(MAP_READ);
  const bytes = staging.getMappedRange().slice(0);
  staging.destroy();
  return bytes;
}

export class Inputs {
  constructor(device, { case: item, shapes }) {
    Object.assign(this, { device, item, shapes, arrays: {} });
    for (const [name, shape] of Object.entries(shapes)) this.arrays[name] = random(name, item.dtype, count(shape));
    if (item.mask) this.mask = random("mask", item.dtype, count(item.mask[1]));
    if (item.mask?.[0] === "bool") this.mask = Uint8Array.from(this.mask, (value) => value > -2);
  }

  buffer(size) {
    return this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  }

  upload(array) {
    const buffer = this.buffer(Math.ceil(array.byteLength / 16) * 16);
    this.device.queue.writeBuffer(buffer, 0, array);
    return buffer;
  }

  /** Copies of every input but Q, in as many sets as it takes to overflow the cache. */
  rotation(steps) {
    const arrays = Object.entries(this.arrays).filter(([name]) => name !== "Q");
    const bytes = arrays.reduce((sum, [, array]) => sum + array.byteLength, 0);
    const first = arrays.map(([name, array]) => [name, this.upload(array)]);
    const encoder = this.device.createCommandEncoder();
    const copied = ([name, source]) => {
      const copy = this.buffer(source.size);
      encoder.copyBufferToBuffer(source, 0, copy, 0, source.size);
      return [name, copy];
    };
    const length = Math.min(Math.max(Math.ceil(ROTATED_BYTES / bytes), 2), steps);
    const sets = Array.from({ length }, () => Object.fromEntries(first.map(copied)));
    this.device.queue.submit([encoder.finish()]);
    return sets;
  }

  /** -Infinity for a hidden key. */
  bias(batch, head, query, key) {
    const { attributes, past, mask } = this.item;
    const behind = past + query - key;
    if ((attributes.is_causal && behind < 0) || behind > attributes.left_window_size) return -Infinity;
    if (!mask) return 0;
    const [batches, heads, queries, keys] = mask[1];
    const value = this.mask[(((batch % batches) * heads + (head % heads)) * queries + (query % queries)) * keys + key];
    return mask[0] === "bool" ? (value ? 0 : -Infinity) : value;
  }

  biasArray([batches, heads, queries, keys]) {
    const array = new (arrayOf(this.item.dtype))(batches * heads * queries * keys);
    for (let row = 0, i = 0; row < batches * heads * queries; row++) {
      const [batch, head] = [Math.floor(row / queries / heads), Math.floor(row / queries) % heads];
      for (let key = 0; key < keys; key++) array[i++] = Math.max(this.bias(batch, head, row % queries, key), -30000);
    }
    return array;
  }

  #row(name, array, batch, head, position) {
    const { size } = this.item;
    const shape = this.shapes[name];
    const heads = shape.length === 3 ? shape[2] / size : shape[1];
    const row =
      shape.length === 3 ? (batch * shape[1] + position) * heads + head : (batch * heads + head) * shape[2] + position;
    return array.subarray(row * size, (row + 1) * size);
  }

  #expected(batch, head, query) {
    const { heads, kv_heads, past, keys, size, attributes } = this.item;
    const cached = (name, pastName, key) => {
      const [tensor, position] = key < past ? [pastName, key] : [name, key - past];
      return this.#row(tensor, this.arrays[tensor], batch, Math.floor((head * kv_heads) / heads), position);
    };
    const q = Float64Array.from(this.#row("Q", this.arrays.Q, batch, head, query));
    const sums = new Float64Array(size);
    let total = 0;
    for (let key = 0; key < past + keys; key++) {
      const [k, v] = [cached("K", "past_key", key), cached("V", "past_value", key)];
      let score = 0;
      for (let i = 0; i < size; i++) score += (q[i] * k[i]) / Math.sqrt(size);
      if (attributes.softcap) score = attributes.softcap * Math.tanh(score / attributes.softcap);
      const weight = Math.exp(score + this.bias(batch, head, query, key));
      total += weight;
      for (let i = 0; i < size; i++) sums[i] += weight * v[i];
    }
    return sums.map((sum) => sum / total);
  }

  /** The largest error in the first row, the last, and some between. NaN counts as 1. */
  async deviation(result) {
    const y = new (arrayOf(this.item.dtype))(await download(this.device, result, this.arrays.Q.byteLength));
    const errors = [0, 0.137, 0.41, 0.77, 0.99999].flatMap((share) => {
      const place = [this.item.batch, this.item.heads, this.item.queries].map((length) => Math.floor(share * length));
      const actual = this.#row("Q", y, ...place);
      return Array.from(this.#expected(...place), (value, i) => Math.abs(value - actual[i]));
    });
    return errors.some(Number.isNaN) ? 1 : Math.max(...errors);
  }
}
