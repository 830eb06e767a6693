import type { Folder, Source } from "./source.js";

/** A GGUF file in a folder, or, if `gguf` is empty, a safetensors checkpoint. */
export interface ModelFiles {
  /** What replies call the model. */
  name: string;
  folder: Folder;
  gguf: string;
}

/** What differs between browsers and Node. Files that it opens are closed when `loading` aborts. */
export interface Platform {
  compileWasm(url: URL): Promise<WebAssembly.Module>;
  findGpu(): Promise<GPU | undefined>;
  hub(): { endpoint?: string; token?: string };
  /** What relative URLs start from. */
  baseUrl(): string | undefined;
  /** Null if there is no such file or folder. */
  openPath(path: string | URL, loading: AbortSignal): Promise<ModelFiles | null>;
  /** Stores a whole download outside the JS heap. */
  spool(body: ReadableStream<Uint8Array>, loading: AbortSignal): Promise<Source>;
}
