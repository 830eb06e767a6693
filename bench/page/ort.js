// Driven as transformers.js drives it: the cache stays on the GPU, and each token's logits are read back.
import { InferenceSession, Tensor } from "/engine/ort.jspi.bundle.min.mjs";

export async function open(files) {
  const named = (name) => files.find((file) => file.name === name);
  const { caches, emptyCache, embeddedIds } = JSON.parse(await named("layout.json").text());
  const session = await InferenceSession.create(await named("model.onnx").bytes(), {
    executionProviders: [{ name: "webgpu", validationMode: "wgpuOnly" }],
    externalData: files.filter((file) => file.name.startsWith("weights")).map((data) => ({ path: data.name, data })),
    preferredOutputLocation: Object.fromEntries(caches.map((name) => [`present.${name}`, "gpu-buffer"])),
  });
  return {
    async generate(prompt, count) {
      const past = {};
      for (const name of caches) past[`past.${name}`] = new Tensor("float16", new Uint16Array(), emptyCache);
      let tokens = prompt;
      for (let length = prompt.length; length < prompt.length + count; length++) {
        const outputs = await session.run({
          ...past,
          tokens: new Tensor("int32", tokens, [1, tokens.length]),
          last_position: new Tensor("int32", [length - 1], [1]),
          length: new Tensor("int32", [length], []),
        });
        for (const name of caches) {
          past[`past.${name}`].dispose();
          past[`past.${name}`] = outputs[`present.${name}`];
        }
        tokens = [likeliest(outputs.logits.data) % embeddedIds];
      }
      for (const tensor of Object.values(past)) tensor.dispose();
    },
  };
}

function likeliest(logits) {
  let token = 0;
  for (let id = 1; id < logits.length; id++) if (logits[id] > logits[token]) token = id;
  if (!Number.isFinite(logits[token])) throw new Error("the logits are not finite");
  return token;
}
