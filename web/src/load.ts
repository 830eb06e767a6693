import { Core, type Exports } from "./core.js";
import { abortError, asWeftError, deferred, throwIfAborted } from "./errors.js";
import type { HttpContext } from "./http.js";
import type { LoadRequest } from "./load_request.js";
import { LocalRunner } from "./local_runner.js";
import { locate } from "./locate.js";
import { ModelCache } from "./model_cache.js";
import type { Platform } from "./platform.js";
import createModule from "./weft.js";

const NO_GPU = "using the CPU, which is much slower: WebGPU offers no hardware adapter";

/** Asks for the first adapter at once: starting a driver takes longer than starting the engine. */
function prepareGpu(gpu: GPU | undefined, hiddenFeatures: string[]): GPU | undefined {
  if (!gpu) return undefined;
  const request = async (): Promise<GPUAdapter | null> => {
    const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter || hiddenFeatures.length === 0) return adapter;
    const features = new Set(adapter.features).difference(new Set(hiddenFeatures));
    return Object.defineProperty(adapter, "features", { value: features });
  };
  const early = [deferred(request())];
  return { wgslLanguageFeatures: gpu.wgslLanguageFeatures, requestAdapter: () => early.pop() ?? request() } as GPU;
}

async function startCore(platform: Platform, { settings, wasm, gpu }: LoadRequest): Promise<Core> {
  const find = async (): Promise<GPU | undefined> =>
    prepareGpu(gpu ?? (await platform.findGpu()), settings.hiddenFeatures);
  const found = settings.engine.device === "cpu" ? undefined : deferred(find());
  try {
    return await Core.start<Exports>(createModule, await wasm, async () => found);
  } catch (error) {
    throw asWeftError(error, "io", "cannot start weft.wasm");
  }
}

/** Loads an engine on this thread. */
export async function loadHere(platform: Platform, request: LoadRequest): Promise<LocalRunner> {
  const { source, settings, onProgress } = request;
  const core = await startCore(platform, request);

  // Aborted however the load ends, which closes files and stops reading ahead.
  const loading = new AbortController();
  const signal = AbortSignal.any([loading.signal, request.signal]);
  const onAbort = (): void => core.end(abortError(signal));
  signal.addEventListener("abort", onAbort);
  const http: HttpContext = {
    signal,
    headers: {},
    spool: (body) => platform.spool(body, signal),
    onSpooled: (loadedBytes, totalBytes) => onProgress({ stage: "download", loadedBytes, totalBytes }),
  };
  const goesOn = (loadedBytes: number, totalBytes: number): boolean => {
    onProgress({ stage: "load", loadedBytes, totalBytes });
    return !signal.aborted;
  };
  const cache = new ModelCache(settings.cache ? platform.openStore : undefined, { core, signal, onProgress });

  try {
    throwIfAborted(signal);
    const files = await locate(source, { core, platform, http, cache, settings });
    const engine = await core.enter((exports) => exports.load(files, { ...settings.engine, goesOn }));
    await cache.commit();
    throwIfAborted(signal);
    const runner = new LocalRunner(core, engine);
    const { device, notices } = runner.info;
    if (settings.engine.device === "auto" && device === "cpu" && notices.length === 0) notices.push(NO_GPU);
    notices.push(...cache.notices);
    return runner;
  } catch (error) {
    const reason = signal.aborted ? abortError(signal) : asWeftError(error, "io", "cannot load the model");
    core.end(reason);
    cache.noteFailure(reason.kind);
    throw reason;
  } finally {
    signal.removeEventListener("abort", onAbort);
    loading.abort();
    await cache.close();
  }
}
