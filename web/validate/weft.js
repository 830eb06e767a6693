import { load } from "./weft/browser.js";

export async function open({ gguf, settings }) {
  const model = await load(new URL(`model/${encodeURIComponent(gguf)}`, location).href, {
    device: "gpu",
    cache: false,
    ...settings,
  });
  const { description, notices } = model.info;
  return {
    info: { engine: "weft-webgpu", runKind: `browser-${model.info.kernels}`, device: description, notices },
    logits: ({ tokens, from, step }) => model.logits(tokens, { from, step }),
    close: () => model.dispose(),
  };
}
