import { readFile } from "node:fs/promises";
import type { Runtime } from "./platform.js";

/** Dawn's devices crash if the object that made them is collected. */
let dawn: Promise<GPU | undefined> | undefined;

export const nodeRuntime: Runtime = {
  compileWasm: async (url) => WebAssembly.compile(await readFile(url)),
  findGpu() {
    dawn ??= import("webgpu").then(
      ({ create }) => create(["enable-dawn-features=allow_unsafe_apis"]), // for subgroup matrices
      () => undefined, // the package is optional
    );
    return dawn;
  },
};
