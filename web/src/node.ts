import { readFile } from "node:fs/promises";
import { loadOn } from "./load.js";
import type { Model } from "./model.js";
import { openPath, spool } from "./node_files.js";
import type { Platform } from "./platform.js";
import type { LoadOptions, ModelSource } from "./types.js";

export * from "./public.js";

/** Dawn's devices crash if the object that made them is collected. */
let dawn: Promise<GPU | undefined> | undefined;

const node: Platform = {
  compileWasm: async (url) => WebAssembly.compile(await readFile(url)),
  findGpu() {
    dawn ??= import("webgpu").then(
      ({ create }) => create(["enable-dawn-features=allow_unsafe_apis"]), // for subgroup matrices
      () => undefined, // the package is optional
    );
    return dawn;
  },
  hub: () => ({ endpoint: process.env.HF_ENDPOINT, token: process.env.HF_TOKEN }),
  baseUrl: () => undefined,
  openPath,
  spool,
};

/** Loads a model onto the GPU, or onto the CPU if there is none. */
export function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  return loadOn(node, source, options);
}
