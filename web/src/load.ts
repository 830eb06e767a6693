import { toCount, toText } from "./arguments.js";
import { Core } from "./core.js";
import { abortError, asWeftError, throwIfAborted } from "./errors.js";
import type { HttpContext } from "./http.js";
import { locate } from "./locate.js";
import { Model } from "./model.js";
import type { Platform } from "./platform.js";
import type { LoadOptions, ModelSource, Progress } from "./types.js";

const NO_GPU = "using the CPU, which is much slower: WebGPU offers no hardware adapter";

let compiled: Promise<WebAssembly.Module> | undefined;

async function startCore(platform: Platform, gpu: GPU | undefined): Promise<Core> {
  try {
    compiled ??= platform.compileWasm(new URL("./weft.wasm", import.meta.url));
    return await Core.start(await compiled, async () => gpu ?? platform.findGpu());
  } catch (error) {
    compiled = undefined;
    throw asWeftError(error, "io", "cannot start weft.wasm");
  }
}

export async function loadOn(platform: Platform, source: ModelSource, options: LoadOptions): Promise<Model> {
  const settings = {
    device: toText(options.device ?? "auto", "device"),
    kernels: toText(options.kernels ?? "auto", "kernels"),
    context: toCount(options.context ?? 0, "context"),
    kvCache: toText(options.kvCache ?? "f16", "kvCache"),
    tuning: toText(options.tuning ?? "", "tuning"),
  };
  throwIfAborted(options.signal);
  const core = await startCore(platform, options.gpu);

  // Aborted however the load ends, which closes files and stops reading ahead.
  const loading = new AbortController();
  const signal = AbortSignal.any([loading.signal, ...(options.signal ? [options.signal] : [])]);
  const onAbort = (): void => core.end(abortError(signal));
  signal.addEventListener("abort", onAbort);
  const report = (progress: Progress): boolean => {
    try {
      options.onProgress?.(progress);
    } catch (error) {
      loading.abort(error);
    }
    return !signal.aborted;
  };
  const http: HttpContext = {
    signal,
    headers: {},
    spool: (body) => platform.spool(body, signal),
    onSpooled: (loadedBytes, totalBytes) => report({ stage: "download", loadedBytes, totalBytes }),
  };

  try {
    throwIfAborted(signal);
    const files = await locate(source, { core, platform, http, hub: options.hub });
    const goesOn = (loadedBytes: number, totalBytes: number): boolean =>
      report({ stage: "load", loadedBytes, totalBytes });
    const model = new Model(core, await core.enter((exports) => exports.load(files, { ...settings, goesOn })));
    const { device, notices } = model.info;
    if (settings.device === "auto" && device === "cpu" && notices.length === 0) notices.push(NO_GPU);
    for (const notice of notices) console.warn(`weft: ${notice}`);
    return model;
  } catch (error) {
    const reason = signal.aborted ? abortError(signal) : asWeftError(error, "io", "cannot load the model");
    core.end(reason);
    throw reason;
  } finally {
    signal.removeEventListener("abort", onAbort);
    loading.abort();
  }
}
