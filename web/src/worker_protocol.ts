import type { ErrorKind } from "./errors.js";
import type { PlainSource, Settings } from "./load_request.js";
import type { Calls } from "./runner.js";
import type { Progress } from "./types.js";

/** Asks for one `value` or `error` with the same id. After `complete`, its chunks follow, ending with null. */
export type Question =
  | { type: "load"; source: PlainSource; settings: Settings; baseUrl: string }
  | { type: "call"; name: keyof Calls; parameters: unknown[] }
  | { type: "complete"; isChat: boolean; request: string }
  | { type: "close" };

export type ToWorker =
  (Question & { id: number }) | { type: "wasm"; module: WebAssembly.Module } | { type: "release"; id: number };

export type FromWorker =
  | { type: "started" }
  | { type: "progress"; progress: Progress }
  | { type: "value"; id: number; value: unknown; memoryBytes: number }
  | { type: "error"; id: number; kind: ErrorKind; message: string };
