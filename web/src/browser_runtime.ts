import type { Runtime } from "./platform.js";

export const browserRuntime: Runtime = {
  async compileWasm(url) {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    // Not compileStreaming, which refuses the MIME type that many static servers send.
    return WebAssembly.compile(await response.arrayBuffer());
  },
  findGpu: async () => navigator.gpu,
};
