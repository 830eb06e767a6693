import { asWeftError, type ErrorKind, WeftError } from "./errors.js";
import { type KernelTier, openDevice } from "./gpu_adapter.js";
import type { Device } from "./gpu_device.js";
import { nextTask } from "./next_task.js";
import type { ModelFiles } from "./platform.js";
import type { Calls } from "./runner.js";
import type { ModelInfo } from "./types.js";

/** Emscripten's loader of one wasm module. */
export type Loader = (options: {
  host: object;
  instantiateWasm(imports: WebAssembly.Imports, done: (instance: WebAssembly.Instance) => void): object;
}) => Promise<unknown>;

/** apps/wasm/javascript.cpp. */
export interface Resumable {
  resume(awaiter: number, fulfilled: boolean, outcome: unknown): void;
}

/** apps/wasm/exports.cpp. */
export interface Exports extends Resumable {
  listHubFiles(name: string, endpoint: string, fetchText: (url: string) => Promise<string>): Promise<HubFiles | null>;
  load(files: ModelFiles, options: EngineOptions): Promise<Engine>;
  Digest: new () => Digest;
}

/** SHA-256 of bytes that come in parts, which WebCrypto does not offer. */
export interface Digest {
  add(bytes: Uint8Array): void;
  hex(): string;
}

export interface HubFiles {
  gguf: string;
  files: { name: string; url: string; size?: number; digest: string }[];
}

interface EngineOptions {
  device: string;
  kernels: string;
  context: number;
  kvCache: string;
  tuning: string;
  /** Reports progress. False stops the load. */
  goesOn(loadedBytes: number, totalBytes: number): boolean;
}

export interface Engine extends Calls {
  info(): ModelInfo;
  memoryBytes(): number;
  complete(isChat: boolean, request: string): Promise<Completion>;
  next(completion: Completion): Promise<object | null>;
  close(): Promise<void>;
  delete(): void;
}

export interface Completion {
  abort(): void;
  delete(): void;
}

interface Call {
  promise: Promise<unknown>;
  resolve(value: unknown): void;
  reject(kind: ErrorKind, message: string): void;
}

/** One instance of the wasm core. Each model has its own, because wasm memory is given back only as a whole. */
export class Core<E extends Resumable = Exports> {
  readonly #findGpu: () => Promise<GPU | undefined>;
  readonly #calls = new Set<Call>();
  readonly #devices: Device[] = [];
  #exports: E | undefined;
  #ending: WeftError | undefined;

  private constructor(findGpu: () => Promise<GPU | undefined>) {
    this.#findGpu = findGpu;
  }

  static async start<E extends Resumable>(
    createModule: Loader,
    module: WebAssembly.Module,
    findGpu: () => Promise<GPU | undefined>,
  ): Promise<Core<E>> {
    const host = new Core<E>(findGpu);
    host.#exports = (await new Promise<unknown>((resolve, reject) => {
      createModule({
        host,
        instantiateWasm: (imports, done) => WebAssembly.instantiate(module, imports).then(done).catch(reject),
      }).then(resolve, reject);
    })) as E;
    return host;
  }

  get running(): boolean {
    return this.#exports !== undefined;
  }

  /** Every call into wasm goes through here. A trap leaves its memory in an unknown state, so it ends the instance. */
  enter<T>(call: (exports: E) => T): T {
    try {
      if (this.#exports) return call(this.#exports);
    } catch (error) {
      this.end(asWeftError(error, "internal", "the engine crashed"));
    }
    throw this.#ending;
  }

  /** Frees the GPU. Pending and later calls throw `reason`. */
  end(reason: WeftError): void {
    this.#ending ??= reason;
    this.#exports = undefined;
    for (const call of this.#calls) call.reject(reason.kind, reason.message);
    for (const device of this.#devices.splice(0)) device.close();
  }

  // The rest is called from apps/wasm.

  async openDevice(tier: KernelTier): Promise<Device | null> {
    const device = await openDevice(await this.#findGpu(), tier);
    if (device && this.running) this.#devices.push(device);
    else device?.close();
    return device;
  }

  nextTask(): Promise<void> {
    return nextTask();
  }

  beginCall(): Call {
    const { promise, resolve, reject } = Promise.withResolvers();
    const call: Call = {
      promise,
      resolve: (value) => this.#calls.delete(call) && resolve(value),
      reject: (kind, message) => this.#calls.delete(call) && reject(new WeftError(kind, message)),
    };
    this.#calls.add(call);
    return call;
  }

  resumeAfter(promise: Promise<unknown>, awaiter: number): void {
    const resume = (fulfilled: boolean, outcome: unknown): void =>
      this.enter((exports) => exports.resume(awaiter, fulfilled, outcome));
    promise
      .then(
        (value) => resume(true, value),
        (error) => resume(false, asWeftError(error, "internal", "unexpected error")),
      )
      .catch(() => {}); // the instance has ended, and its callers were told why
  }
}
