import { abortError, asWeftError, deferred, disposedError, WeftError } from "./errors.js";
import type { LoadRequest } from "./load_request.js";
import type { Calls, Chunks, Runner } from "./runner.js";
import type { ModelInfo } from "./types.js";
import type { FromWorker, Question, ToWorker } from "./worker_protocol.js";

/** A worker that is deep in a computation is ended without its consent. */
const LONGEST_CLOSE_MS = 2000;

function createWorker(): Worker {
  const here = import.meta.url;
  if (new URL(here).origin === location.origin) {
    return new Worker(new URL("./worker.js", import.meta.url), { type: "module" }); // as bundlers look for it
  }
  // A worker's own script cannot come from a CDN, but what it imports can.
  const script = `import ${JSON.stringify(new URL("./worker.js", here).href)};`;
  return new Worker(URL.createObjectURL(new Blob([script], { type: "text/javascript" })), { type: "module" });
}

/** The answers to one question. */
class Inbox {
  readonly #values: unknown[] = [];
  #error: WeftError | undefined;
  #wake: (() => void) | undefined;

  put(value: unknown): void {
    if (!this.#error) this.#values.push(value);
    this.#wake?.();
  }

  /** `atOnce` drops the values that came before. */
  fail(error: WeftError, atOnce = false): void {
    if (atOnce) this.#values.length = 0;
    this.#error ??= error;
    this.#wake?.();
  }

  async take(): Promise<unknown> {
    if (this.#values.length === 0 && !this.#error) await new Promise<void>((wake) => (this.#wake = wake));
    if (this.#values.length === 0) throw this.#error;
    return this.#values.shift();
  }
}

/** An engine in a worker of its own, which ends with it and so gives back all its memory. */
export class WorkerRunner implements Runner {
  info!: ModelInfo;
  memoryBytes = 0;
  readonly #worker = createWorker();
  readonly #inboxes = new Map<number, Inbox>();
  #nextId = 0;
  #started = false;
  #ending: WeftError | undefined;

  /** Null if this page cannot start the worker, as under a content security policy that forbids it. */
  static async load(request: LoadRequest, baseUrl: string): Promise<WorkerRunner | null> {
    let runner: WorkerRunner;
    try {
      runner = new WorkerRunner();
    } catch {
      return null;
    }
    return runner.#load(request, baseUrl);
  }

  call<Name extends keyof Calls>(name: Name, ...parameters: Parameters<Calls[Name]>): ReturnType<Calls[Name]> {
    return this.#askOnce({ type: "call", name, parameters }) as ReturnType<Calls[Name]>;
  }

  async complete(isChat: boolean, request: string): Promise<Chunks> {
    const { id, inbox } = this.#ask({ type: "complete", isChat, request });
    const release = (): void => {
      inbox.put(null);
      this.#inboxes.delete(id);
      this.#post({ type: "release", id });
    };
    await inbox.take().catch((error) => {
      release();
      throw error;
    });
    return { next: () => inbox.take() as Promise<object | null>, release };
  }

  async close(): Promise<void> {
    this.#end(disposedError());
    const inbox = this.#send({ type: "close" }).inbox;
    const timer = setTimeout(() => inbox.put(null), this.#started ? LONGEST_CLOSE_MS : 0);
    await inbox.take().catch(() => {});
    clearTimeout(timer);
    this.#worker.terminate();
  }

  async #load({ source, settings, wasm, signal, onProgress }: LoadRequest, baseUrl: string): Promise<this | null> {
    let failedToStart = false;
    this.#worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      if (data.type === "started") this.#started = true;
      else if (data.type !== "progress") this.#receive(data);
      else if (!this.#ending) onProgress(data.progress);
    };
    this.#worker.onerror = (event) => {
      event.preventDefault();
      failedToStart = !this.#started;
      this.#end(new WeftError("internal", `the worker crashed: ${event.message}`));
    };
    const onAbort = (): void => this.#end(abortError(signal));
    signal.addEventListener("abort", onAbort);
    // Compiled here while the worker starts, and only once for all workers.
    wasm
      .then((module) => this.#post({ type: "wasm", module }))
      .catch((error) => this.#end(asWeftError(error, "internal", "cannot send weft.wasm to the worker")));
    try {
      this.info = (await this.#askOnce({ type: "load", source, settings, baseUrl })) as ModelInfo;
      return this;
    } catch (error) {
      deferred(this.close());
      if (failedToStart) return null;
      throw asWeftError(error, "invalid_input", "cannot send the model to the worker");
    } finally {
      signal.removeEventListener("abort", onAbort);
      this.#worker.onmessage = ({ data }) => this.#receive(data); // lets go of the source
    }
  }

  #receive(message: FromWorker): void {
    if (message.type === "error") this.#inboxes.get(message.id)?.fail(new WeftError(message.kind, message.message));
    if (message.type !== "value") return;
    if (!this.#ending) this.memoryBytes = message.memoryBytes;
    this.#inboxes.get(message.id)?.put(message.value);
  }

  #end(reason: WeftError): void {
    this.#ending ??= reason;
    this.memoryBytes = 0;
    for (const inbox of this.#inboxes.values()) inbox.fail(reason, true);
  }

  #post(message: ToWorker): void {
    this.#worker.postMessage(message);
  }

  #send(question: Question): { id: number; inbox: Inbox } {
    const [id, inbox] = [this.#nextId++, new Inbox()];
    this.#inboxes.set(id, inbox);
    this.#post({ ...question, id });
    return { id, inbox };
  }

  #ask(question: Question): { id: number; inbox: Inbox } {
    if (this.#ending) throw this.#ending;
    return this.#send(question);
  }

  async #askOnce(question: Question): Promise<unknown> {
    const { id, inbox } = this.#ask(question);
    return inbox.take().finally(() => this.#inboxes.delete(id));
  }
}
