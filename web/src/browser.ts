import { browserRuntime } from "./browser_runtime.js";
import { clearStore, listStore } from "./cache_index.js";
import { type LoadRequest, loadWith } from "./load_request.js";
import type { Model } from "./model.js";
import { openOpfs } from "./opfs_store.js";
import type { Runner } from "./runner.js";
import type { CachedModel, LoadOptions, ModelSource } from "./types.js";
import { WorkerRunner } from "./worker_runner.js";

export * from "./attention/browser.js";
export * from "./public.js";

async function start(request: LoadRequest, inWorker: boolean): Promise<Runner> {
  const baseUrl = globalThis.document?.baseURI ?? location.href;
  if (inWorker) {
    // Sending bytes would copy them into the worker's heap, where a Blob's stay outside it.
    const source = request.source instanceof Uint8Array ? new Blob([request.source as BlobPart]) : request.source;
    const runner = await WorkerRunner.load({ ...request, source }, baseUrl);
    if (runner) return runner;
  }
  const [{ loadHere }, { browserPlatform }] = await Promise.all([import("./load.js"), import("./browser_platform.js")]);
  const runner = await loadHere(browserPlatform(baseUrl), request);
  if (inWorker) runner.info.notices.push("running on the page's thread: the worker could not be started");
  return runner;
}

/** Loads a model onto the GPU, or onto the CPU if there is none. It runs in a worker. */
export function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  return loadWith(browserRuntime, source, options, (request) =>
    start(request, options.worker !== false && !options.gpu),
  );
}

/** The models that this origin has downloaded, in whole or in part. */
export function listCache(): Promise<CachedModel[]> {
  return listStore(openOpfs);
}

/** Removes the model that `listCache` calls `name`, or all of them. It waits for any load of that model to end. */
export function clearCache(name?: string): Promise<void> {
  return clearStore(openOpfs, name);
}
