import { load } from "./weft/browser.js";

export async function open({ gguf, kernels }) {
  const model = await load(new URL(`model/${encodeURIComponent(gguf)}`, location).href, { device: "gpu", kernels });
  const { description, notices } = model.info;
  return {
    info: { engine: "weft-webgpu", runKind: `browser-${model.info.kernels}`, device: description, notices },
    logits: ({ tokens, from, step }) => model.logits(tokens, { from, step }),
    close: () => model.dispose(),
  };
}
