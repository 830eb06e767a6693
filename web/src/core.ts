import { asWeftError, type ErrorKind, WeftError } from "./errors.js";
import { type KernelTier, openDevice } from "./gpu_adapter.js";
import type { Device } from "./gpu_device.js";
import type { ModelFiles } from "./platform.js";
import type { ModelInfo } from "./types.js";
import createModule from "./weft.js";

/** apps/wasm/exports.cpp. */
export interface Exports {
  resume(awaiter: number, fulfilled: boolean, outcome: unknown): void;
  listHubFiles(name: string, endpoint: string, fetchText: (url: string) => Promise<string>): Promise<HubFiles | null>;
  load(files: ModelFiles, options: EngineOptions): Promise<Engine>;
}

export interface HubFiles {
  gguf: string;
  files: { name: string; url: string; size?: number }[];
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

export interface Engine {
  info(): ModelInfo;
  memoryBytes(): number;
  tokenize(text: string, addBos: boolean): Promise<Uint32Array>;
  detokenize(tokens: Uint32Array): Promise<string>;
  logits(tokens: Uint32Array, step: number, from: number): Promise<Float32Array>;
  profile(promptTokens: number, generatedTokens: number): Promise<object>;
  complete(isChat: boolean, request: string): Promise<Completion>;
  close(): Promise<void>;
  delete(): void;
}

export interface Completion {
  next(): Promise<object | null>;
  abort(): void;
  delete(): void;
}

interface Call {
  promise: Promise<unknown>;
  resolve(value: unknown): void;
  reject(kind: ErrorKind, message: string): void;
}

/** One instance of the wasm core. Each model has its own, because wasm memory is given back only as a whole. */
export class Core {
  readonly #findGpu: () => Promise<GPU | undefined>;
  readonly #calls = new Set<Call>();
  readonly #devices: Device[] = [];
  #exports: Exports | undefined;
  #ending: WeftError | undefined;

  private constructor(findGpu: () => Promise<GPU | undefined>) {
    this.#findGpu = findGpu;
  }

  static async start(module: WebAssembly.Module, findGpu: () => Promise<GPU | undefined>): Promise<Core> {
    const host = new Core(findGpu);
    host.#exports = (await new Promise<unknown>((resolve, reject) => {
      createModule({
        host,
        instantiateWasm: (imports, done) => WebAssembly.instantiate(module, imports).then(done).catch(reject),
      }).then(resolve, reject);
    })) as Exports;
    return host;
  }

  get running(): boolean {
    return this.#exports !== undefined;
  }

  /** Every call into wasm goes through here. A trap leaves its memory in an unknown state, so it ends the instance. */
  enter<T>(call: (exports: Exports) => T): T {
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
