import assert from "node:assert/strict";
import { test } from "node:test";
import { load } from "weft-llm";
import { assertClose, expected, fixture, watchedGpu } from "./fixtures.js";

const EXACT = 2e-3;
/** Faster tiers may round the inputs of a 4-bit product to int8. */
const ROUNDED = 3e-2;

const SETUPS = [
  { device: "cpu", kernels: "portable" },
  { device: "cpu", kernels: "fast" },
  { device: "gpu", kernels: "portable" },
  { device: "gpu", kernels: "fast" },
  { device: "gpu", kernels: "fast", hidden: ["shader-f16"] },
  { device: "gpu", kernels: "matrix" },
];
const MODELS = ["llama", "gpt2", "overflow", "nanbeige.q4_0.gguf", "overflow.q4_0.gguf"];

/** Between them these use every other kernel. The native tests cover the tiers that wgpu has. */
const MATRIX_MODELS = ["gemma4", "qwen35"];

for (const { device, kernels, hidden } of SETUPS) {
  for (const name of kernels === "matrix" ? [...MODELS, ...MATRIX_MODELS] : MODELS) {
    test(`${name} matches transformers on ${device}, ${kernels}${hidden ? ` without ${hidden}` : ""}`, async (t) => {
      const model = await load(fixture(name), { device, kernels, gpu: watchedGpu(hidden) });
      t.after(() => model.dispose());
      assert.deepEqual([model.info.device, model.info.kernels], [device, kernels]);
      const { tokens, logits, vocabulary } = expected(name);
      const tolerance = name.endsWith(".gguf") && kernels !== "portable" ? ROUNDED : EXACT;
      assertClose(await model.logits(tokens), logits, tolerance);
      assertClose(await model.logits(tokens.slice(0, 9), { step: 1 }), logits.subarray(0, 9 * vocabulary), tolerance);
    });
  }
}

test("the portable tier asks for default limits and no feature but timestamps", async (t) => {
  const gpu = watchedGpu();
  const model = await load(fixture("llama"), { device: "gpu", kernels: "portable", gpu });
  t.after(() => model.dispose());
  const { features, limits } = gpu.devices.at(-1);
  assert.deepEqual([...features].sort(), ["core-features-and-limits", "timestamp-query"]);
  assert.deepEqual([limits.maxComputeWorkgroupStorageSize, limits.maxStorageBuffersPerShaderStage], [16384, 8]);
});
