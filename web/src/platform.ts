import type { Folder, Source } from "./source.js";
import type { Store } from "./store.js";

/** A GGUF file in a folder, or, if `gguf` is empty, a safetensors checkpoint. */
export interface ModelFiles {
  /** What replies call the model. */
  name: string;
  folder: Folder;
  gguf: string;
}

/** What any computing needs of a browser or of Node. */
export interface Runtime {
  compileWasm(url: URL): Promise<WebAssembly.Module>;
  findGpu(): Promise<GPU | undefined>;
}

/** What else differs between them. Files that it opens are closed when `loading` aborts. */
export interface Platform extends Runtime {
  hub: { endpoint?: string; token?: string };
  /** What relative URLs start from. */
  baseUrl?: string;
  /** No larger model can fit in this machine's memory. */
  maxBytes: number;
  openStore(): Promise<Store>;
  /** Null if there is no such file or folder. */
  openPath(path: string | URL, loading: AbortSignal): Promise<ModelFiles | null>;
  /** Stores a whole download outside the JS heap. */
  spool(body: ReadableStream<Uint8Array>, loading: AbortSignal): Promise<Source<Uint8Array>>;
}
