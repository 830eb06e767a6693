import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "webgpu";

export const ROOT = join(import.meta.dirname, "../..");
export const WEFT = process.env.WEFT_BINARY ?? join(ROOT, "build/native/weft");
export const FIXTURES = join(ROOT, "build/web-fixtures");

process.env.WEFT_CACHE = join(FIXTURES, "cache");

export const fixture = (name) => join(FIXTURES, name);

/** What `transformers` computes from a fixture: `tokens` and their `logits`, a `prompt` and its `greedy` sequel. */
export function expected(name) {
  const stem = fixture(name.replace(/\.gguf$/, ""));
  const logits = new Float32Array(new Uint8Array(readFileSync(`${stem}.logits`)).buffer);
  return { ...JSON.parse(readFileSync(`${stem}.json`)), logits };
}

export function assertClose(actual, wanted, tolerance) {
  assert.equal(actual.length, wanted.length);
  let [error, norm] = [0, 0];
  wanted.forEach((value, i) => {
    error += (actual[i] - value) ** 2;
    norm += value ** 2;
  });
  const relative = Math.sqrt(error / norm);
  assert.ok(relative < tolerance, `relative L2 error ${relative} is not under ${tolerance}`);
}

export function refuses(promise, kind, message = /./) {
  return assert.rejects(promise, (error) => {
    assert.equal(`${error.name} ${error.kind}`, `WeftError ${kind}`, error.stack);
    assert.match(error.message, message);
    assert.doesNotMatch(error.message, /\n/);
    return true;
  });
}

/** Dawn, with some features hidden, that lists the devices it opens. */
export function watchedGpu(hidden = []) {
  globalThis.dawn ??= create(["enable-dawn-features=allow_unsafe_apis"]);
  const gpu = {
    devices: [],
    wgslLanguageFeatures: dawn.wgslLanguageFeatures,
    async requestAdapter(options) {
      const adapter = await dawn.requestAdapter(options);
      return {
        info: adapter.info,
        limits: adapter.limits,
        features: new Set([...adapter.features].filter((feature) => !hidden.includes(feature))),
        async requestDevice(descriptor) {
          gpu.devices.push(await adapter.requestDevice(descriptor));
          return gpu.devices.at(-1);
        },
      };
    },
  };
  return gpu;
}

/** The options of a test that takes minutes, or a program that the others do not need. */
export const thorough = { skip: !process.env.WEFT_THOROUGH && "set WEFT_THOROUGH=1 to run it" };
