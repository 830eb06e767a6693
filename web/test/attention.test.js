import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { attention, prepareAttention, releaseAttention } from "weft-llm/attention";
import { loadCases, readBuffer, requestDevice, runCases } from "./attention_cases.js";
import { fixture, ROOT, refuses, WEFT, watchedGpu } from "./fixtures.js";

const load = (name) => loadCases((extension) => new Uint8Array(readFileSync(fixture(name + extension))).buffer);
const [suite, seeded] = [await load("attention-suite"), await load("attention-seeded")];
const device = await requestDevice(watchedGpu(), { maxComputeWorkgroupStorageSize: 32768 });
after(async () => {
  device.destroy();
  await releaseAttention();
});

async function expectPasses(cases, options, least = cases.length) {
  const { passed, failures } = await runCases(attention, cases, options);
  assert.deepEqual(failures, []);
  assert.ok(passed >= least, `only ${passed} of ${cases.length} cases ran`);
}

for (const kernels of ["portable", "fast", "matrix"]) {
  test(`the onnx suite passes on buffers on the ${kernels} tier`, () => expectPasses(suite, { device, kernels }));
}

test("the onnx suite passes on typed arrays", async () => {
  await expectPasses(suite, { device: "cpu" });
  await expectPasses(suite, { device: "gpu" });
});

const catalogue = JSON.parse(execFileSync(WEFT, ["attention", "--list", "--json"]));
for (const variant of Object.keys(catalogue.webgpu.variants)) {
  // Two of the four standing families are f16, and only random ones have heads too large for the row kernel.
  const least = variant.includes("matrices") ? 24 : /^(online|split_k)$/.test(variant) ? 48 : seeded.length;
  test(`${variant} matches the f64 reference`, () => expectPasses(seeded, { device, variant }, least));
}

test("the tiles that hardware gets match too", () => {
  const sizes = { lanes: 4, keys: 2, rows: 4, teams: 16, step: 3, value_step: 16, run: 2 };
  const tuning = Object.entries(sizes).map(([name, size]) => `attention_${name}=${size}`);
  const onlyY = seeded.slice(0, 12).filter(({ expected }) => !expected.qk_matmul_output);
  return expectPasses(onlyY, { device, variant: "flash", tuning: tuning.join() });
});

test("buffers beyond the largest binding are bound in windows", async () => {
  const limits = new Proxy(
    { maxStorageBufferBindingSize: 40_000 },
    { get: (own, name) => own[name] ?? device.limits[name] },
  );
  const createBindGroup = (descriptor) => {
    assert.ok(descriptor.entries.every(({ resource }) => resource.size <= 40_000));
    return device.createBindGroup(descriptor);
  };
  const small = new Proxy(device, {
    get: (_, name) => ({ limits, createBindGroup })[name] ?? device[name].bind?.(device) ?? device[name],
  });
  for (const variant of ["flash_split_kv", "materialized"])
    await expectPasses(seeded.slice(0, 12), { device: small, variant });
  const inputs = { Q: zeros(1, 1, 1, 64), K: zeros(1, 1, 200, 64), V: zeros(1, 1, 200, 1) };
  await refuses(attention(inputs, {}, { device: small }), "out_of_memory", /one head of K does not fit/);
});

function zeros(...shape) {
  return { data: new Float32Array(shape.reduce((a, b) => a * b)), shape };
}

/** With no scores to tell keys apart, causal attention is a running mean. */
function runningMean(Kind) {
  const shape = [1, 1, 3, 1];
  return { Q: { data: new Kind(3), shape }, K: { data: new Kind(3), shape }, V: { data: Kind.of(2, 4, 9), shape } };
}

test("arrays imply their dtype, Y is of Q's kind, and calls may overlap", async () => {
  const kinds = [Float16Array, Float32Array, Float64Array];
  const results = await Promise.all(kinds.map((Kind) => attention(runningMean(Kind), { is_causal: true })));
  for (const [i, Kind] of kinds.entries()) assert.deepEqual(results[i].Y.data, Kind.of(2, 3, 5));
  await releaseAttention();
  assert.deepEqual((await attention(runningMean(Float32Array))).Y.shape, [1, 1, 3, 1]);
});

test("a prepared call is encoded into the caller's pass, again and again", async () => {
  const inputs = runningMean(Float32Array);
  const { Y } = await attention(inputs, { is_causal: 1 }, { device });
  const prepared = await prepareAttention({ Q: Y, K: Y, V: Y }, { is_causal: 1, scale: 0 }, { device });
  const [first, second] = [0, 1].map(() => ({
    buffer: device.createBuffer({ size: prepared.outputs.Y.bytes, usage: Y.buffer.usage }),
  }));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  prepared.bind({ Q: Y, K: Y, V: Y, Y: first }).encode(pass);
  prepared.bind({ Q: Y, K: Y, V: first, Y: second }).encode(pass);
  pass.end();
  device.queue.submit([encoder.finish()]);
  const means = new Float32Array((await readBuffer(device, second.buffer)).buffer);
  assert.deepEqual(
    Array.from(means, (mean) => mean.toFixed(4)),
    ["2.0000", "2.2500", "2.6111"],
  );

  assert.throws(() => prepared.bind({ Q: Y, K: Y, V: Y, Y }), /Y is written, so it cannot share a buffer with Q/);
  assert.throws(() => prepared.bind({ Q: Y, K: Y, Y: first }), /V needs a buffer/);
  assert.throws(
    () => prepared.bind({ Q: { ...Y, offset: 256 }, K: Y, V: Y, Y: first }),
    /Q needs 12 bytes from offset 256/,
  );
  prepared.destroy();
});

test("bad arguments are refused by name", async () => {
  const inputs = runningMean(Float32Array);
  const changed = (name, change) => ({ ...inputs, [name]: { ...inputs[name], ...change } });
  for (const options of [{}, { device }]) {
    const call = (given, attributes = {}) => attention(given, attributes, options);
    await refuses(call(changed("K", { shape: [1, 1, 1, 3] })), "invalid_input", /K's head size, 3, must equal Q's, 1/);
    await refuses(call(changed("V", { data: new Float32Array(2) })), "invalid_input", /V has 8 bytes, but its shape/);
    await refuses(call(changed("V", { shape: [1, 1, 3, -1] })), "invalid_input", /V's lengths/);
    await refuses(
      call(changed("V", { dtype: "f16" })),
      "invalid_input",
      /V has the dtype f16, but its data is float32/,
    );
    await refuses(
      call({ ...inputs, attn_mask: { data: new Uint8Array(3), shape: [3] } }),
      "invalid_input",
      /attn_mask/,
    );
    await refuses(call(inputs, { scale: "1" }), "invalid_input", /scale must be a number/);
  }
  await refuses(attention(runningMean(Float64Array), {}, { device }), "unsupported", /Q is f64/);
});

test("the entry point loads none of the language-model parts", () => {
  const loaded = new Set([join(ROOT, "web/dist/attention/browser.js")]);
  for (const path of loaded) {
    for (const [, name] of readFileSync(path, "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g))
      loaded.add(join(dirname(path), name));
  }
  assert.ok(loaded.has(join(ROOT, "web/dist/weft_attention.js")));
  for (const name of ["weft.js", "load.js", "model.js"]) assert.ok(!loaded.has(join(ROOT, "web/dist", name)), name);
});
