// ONNX Runtime Web on WebGPU, for a decoder that its model builder wrote. As in transformers.js, the cache stays on
// the GPU.
import { env, InferenceSession, Tensor } from "./ort/ort.jspi.bundle.min.mjs";

const MODEL = "model.onnx";
const CONFIG = "genai_config.json";
const PAST = "past_key_values";

const download = async (name) => (await fetch(`model/${encodeURIComponent(name)}`)).bytes();
const present = (past) => past.replace(PAST, "present");
const int64Row = (values) => new Tensor("int64", values.map(BigInt), [1, values.length]);

export async function open({ files }, gpu) {
  env.webgpu.powerPreference = "high-performance";
  const { decoder } = JSON.parse(new TextDecoder().decode(await download(CONFIG))).model;
  const external = files.filter((name) => name.startsWith(`${MODEL}.`));
  const session = await InferenceSession.create(await download(MODEL), {
    executionProviders: ["webgpu"],
    externalData: await Promise.all(external.map(async (path) => ({ path, data: await download(path) }))),
    preferredOutputLocation: "gpu-buffer",
  });
  const caches = session.inputMetadata.filter(({ name }) => name.startsWith(PAST));

  /** Feeds the tokens from `start` to `end`, moves `past` on, and gives their logits. */
  async function feed(tokens, start, end, past) {
    const positions = Array.from({ length: end }, (_, position) => position);
    const inputs = {
      input_ids: int64Row(tokens.slice(start, end)),
      attention_mask: int64Row(positions.map(() => 1)),
      position_ids: int64Row(positions.slice(start)),
      ...past,
    };
    const outputs = await session.run(Object.fromEntries(session.inputNames.map((name) => [name, inputs[name]])));
    for (const { name } of caches) {
      past[name].dispose();
      past[name] = outputs[present(name)];
    }
    return outputs.logits;
  }

  async function logits({ tokens, from, step }) {
    const past = Object.fromEntries(caches.map((cache) => [cache.name, emptyCache(cache.type, decoder)]));
    let start = 0;
    if (step > 0 && from > 0) {
      (await feed(tokens, 0, from, past)).dispose();
      start = from;
    }
    let all;
    while (start < tokens.length) {
      const end = Math.min(step > 0 ? start + step : Infinity, tokens.length);
      const tensor = await feed(tokens, start, end, past);
      const [, rows, vocabulary] = tensor.dims;
      if (rows !== end - start) throw new Error("the export gives logits for its last token only");
      const values = await tensor.getData(true);
      const floats =
        tensor.type === "float16" ? new Float16Array(values.buffer, values.byteOffset, values.length) : values;
      all ??= new Float32Array((tokens.length - from) * vocabulary);
      all.set(floats.subarray(Math.max(from - start, 0) * vocabulary), Math.max(start - from, 0) * vocabulary);
      start = end;
    }
    for (const tensor of Object.values(past)) tensor.dispose();
    return all;
  }

  const adapter = `${gpu.vendor} ${gpu.architecture}`.trim();
  const device = `${adapter}, ONNX Runtime Web ${env.versions.web}`;
  return {
    info: { engine: "ort-webgpu", runKind: "browser-ort", device, notices: [] },
    logits,
    close: () => session.release(),
  };
}

function emptyCache(type, { num_key_value_heads: heads, head_size: headSize }) {
  return new Tensor(type, type === "float16" ? new Uint16Array() : new Float32Array(), [1, heads, 0, headSize]);
}
