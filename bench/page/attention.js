// Times chains of attention steps. Each step's Y is the next one's Q, and its other inputs are the
// next set of a rotation. An engine's `open(job)` gives `steps`, `run()` and `deviation()`.
import { download, Inputs } from "./attention_data.js";
import { hideFeatures, report, reportUntilDone } from "./report.js";

const settings = await (await fetch("/job.json")).json();
/** A wrong kernel is off by 0.3 or more. The peer sums in f16, and is allowed that. */
const MAX_DEVIATION = { weft: { f16: 2e-3, f32: 2e-5 }, ort: { f16: 0.1, f32: 1e-3 } };
/** Submitting costs Chromium as much as a dozen short steps. */
const WEFT_STEPS = 96;

let weftDevice;
const weftInputs = new Map();

async function openDevice() {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  const limits = ["maxBufferSize", "maxStorageBufferBindingSize", "maxComputeWorkgroupStorageSize"];
  const features = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix", "timestamp-query"];
  return adapter.requestDevice({
    requiredFeatures: features.filter((name) => adapter.features.has(name)),
    requiredLimits: Object.fromEntries(limits.map((name) => [name, adapter.limits[name]])),
  });
}

async function openWeft(job) {
  const { prepareAttention } = await import("/weft/attention/browser.js");
  weftDevice ??= await openDevice();
  const device = weftDevice;
  const { dtype, mask, past, packed, heads, kv_heads } = job.case;
  const infos = Object.fromEntries(Object.entries(job.shapes).map(([name, shape]) => [name, { shape, dtype }]));
  if (mask) infos.attn_mask = { dtype: mask[0], shape: mask[1] };
  const attributes = { ...job.case.attributes, ...(packed && { q_num_heads: heads, kv_num_heads: kv_heads }) };
  const outputs = past ? ["Y", "present_key", "present_value"] : ["Y"];
  const prepared = await prepareAttention(infos, attributes, { ...job.options, device, outputs });

  if (!weftInputs.has(job.case.name)) {
    const inputs = new Inputs(device, job);
    weftInputs.set(job.case.name, { inputs, sets: inputs.rotation(WEFT_STEPS) });
  }
  const { inputs, sets } = weftInputs.get(job.case.name);
  const shared = { attn_mask: mask && inputs.upload(inputs.mask) };
  for (const name of outputs.slice(1)) shared[name] = inputs.buffer(prepared.outputs[name].bytes);
  const [Q, ...results] = [0, 1, 2, 3].map(() => inputs.upload(inputs.arrays.Q));
  const resultOf = (step) => (step < 0 ? Q : results[step && 1 + (step % 2)]);
  const chain = Array.from({ length: WEFT_STEPS }, (_, step) => {
    const buffers = { ...shared, ...sets[step % sets.length], Q: resultOf(step - 1), Y: resultOf(step) };
    return prepared.bind(Object.fromEntries(Object.entries(buffers).map(([name, buffer]) => [name, { buffer }])));
  });
  return {
    device,
    variant: prepared.variant,
    steps: chain.length,
    run() {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const step of chain) step.encode(pass);
      pass.end();
      device.queue.submit([encoder.finish()]);
    },
    deviation: () => inputs.deviation(results[0]),
  };
}

async function openOrt(job) {
  const { env, InferenceSession, Tensor } = await import("/ort/ort.jspi.bundle.min.mjs");
  env.wasm.numThreads = 1;
  const session = await InferenceSession.create(`/model/${job.model}`, {
    executionProviders: [{ name: "webgpu", validationMode: "wgpuOnly" }],
    preferredOutputLocation: "gpu-buffer",
  });
  const inputs = new Inputs(await env.webgpu.device, job);
  const dataType = job.case.dtype === "f16" ? "float16" : "float32";
  const tensor = (buffer, dims) => Tensor.fromGpuBuffer(buffer, { dataType, dims });
  const feeds = { Q: tensor(inputs.upload(inputs.arrays.Q), job.shapes.Q) };
  if (job.biasShape) feeds.bias = tensor(inputs.upload(inputs.biasArray(job.biasShape)), job.biasShape);
  const sets = inputs.rotation(job.steps);
  for (let step = 0; step < job.steps; step++) {
    for (const [name, buffer] of Object.entries(sets[step % sets.length]))
      feeds[name + step] = tensor(buffer, job.shapes[name]);
  }
  let outputs = {};
  return {
    device: inputs.device,
    steps: job.steps,
    async run() {
      for (const output of Object.values(outputs)) output.dispose();
      outputs = await session.run(feeds);
    },
    deviation: () => inputs.deviation(outputs.Y0.gpuBuffer),
  };
}

/** Stamps the queue before and after, which counts the host's delays between runs but not the wait for the result. */
async function millisecondsFor({ device, run }, runs) {
  const querySet = device.createQuerySet({ type: "timestamp", count: 2 });
  const resolved = device.createBuffer({ size: 16, usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC });
  const stamp = (index) => {
    const encoder = device.createCommandEncoder();
    encoder.beginComputePass({ timestampWrites: { querySet, endOfPassWriteIndex: index } }).end();
    if (index === 1) encoder.resolveQuerySet(querySet, 0, 2, resolved, 0);
    device.queue.submit([encoder.finish()]);
  };
  await run(); // so that the GPU is busy from the start
  stamp(0);
  for (let i = 0; i < runs; i++) await run();
  stamp(1);
  const [start, end] = new BigUint64Array(await download(device, resolved, 16));
  return Number(end - start) / 1e6;
}

/** The better of a single run and a longer spell. */
async function time(chain) {
  const once = await millisecondsFor(chain, 1);
  const runs = Math.floor((settings.seconds * 1000) / once);
  return Math.min(once, runs > 0 ? (await millisecondsFor(chain, runs)) / runs : once) / chain.steps;
}

async function measure() {
  hideFeatures(settings.hide);
  const chains = new Map();
  for (const [index, job] of settings.jobs.entries()) {
    try {
      const chain = await (job.engine === "weft" ? openWeft(job) : openOrt(job));
      await chain.run();
      const deviation = await chain.deviation();
      const error = deviation > MAX_DEVIATION[job.engine][job.case.dtype] ? "its result is wrong" : undefined;
      await report("result", { index, deviation, error, variant: chain.variant });
      chains.set(index, chain);
    } catch (error) {
      await report("result", { index, error: String(error?.message ?? error) });
    }
  }
  await report("ready", true);
  while (!(await (await fetch(`/model/${settings.turn}`)).json())) await new Promise((wake) => setTimeout(wake, 50));
  for (const [index, chain] of chains) await report("result", { index, ms: await time(chain) });
  await report("timed", true);
}

await reportUntilDone(measure);
