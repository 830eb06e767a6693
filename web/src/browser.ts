import { loadOn } from "./load.js";
import type { Model } from "./model.js";
import type { Platform } from "./platform.js";
import { blobSource } from "./source.js";
import type { LoadOptions, ModelSource } from "./types.js";

export * from "./public.js";

const browser: Platform = {
  async compileWasm(url) {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    // Not compileStreaming, which refuses the MIME type that many static servers send.
    return WebAssembly.compile(await response.arrayBuffer());
  },
  findGpu: async () => navigator.gpu,
  hub: () => ({}),
  baseUrl: () => globalThis.document?.baseURI ?? location.href,
  openPath: async () => null,
  spool: async (body) => blobSource(await new Response(body).blob()), // browsers keep large blobs on disk
};

/** Loads a model onto the GPU, or onto the CPU if there is none. */
export function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  return loadOn(browser, source, options);
}
