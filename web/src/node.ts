import { totalmem } from "node:os";
import { clearStore, listStore } from "./cache_index.js";
import { loadHere } from "./load.js";
import { loadWith } from "./load_request.js";
import type { Model } from "./model.js";
import { openPath, spool } from "./node_files.js";
import { nodeRuntime } from "./node_runtime.js";
import { openStore } from "./node_store.js";
import type { CachedModel, LoadOptions, ModelSource } from "./types.js";

export * from "./attention/node.js";
export * from "./public.js";

/** Loads a model onto the GPU, or onto the CPU if there is none. */
export function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  const hub = { endpoint: process.env.HF_ENDPOINT, token: process.env.HF_TOKEN };
  const platform = { ...nodeRuntime, hub, maxBytes: totalmem(), openPath, openStore, spool };
  return loadWith(nodeRuntime, source, options, (request) => loadHere(platform, request));
}

/** The models that have been downloaded, in whole or in part. */
export function listCache(): Promise<CachedModel[]> {
  return listStore(openStore);
}

/** Removes the model that `listCache` calls `name`, or all of them. It waits for any load of that model to end. */
export function clearCache(name?: string): Promise<void> {
  return clearStore(openStore, name);
}
