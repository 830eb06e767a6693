import type { Completion, Core } from "./core.js";
import { throwIfAborted } from "./errors.js";

/** A request's chunks, or its one whole reply. Ending it in any way, even before the first `next`, frees the request. */
export class Replies implements AsyncIterableIterator<object> {
  readonly #core: Core;
  readonly #signal: AbortSignal | undefined;
  readonly #blocksThread: boolean;
  #completion: Completion | undefined;
  #lastNext: Promise<unknown> = Promise.resolve();
  #left = false;

  constructor(core: Core, completion: Completion, signal: AbortSignal | undefined, blocksThread: boolean) {
    this.#core = core;
    this.#completion = completion;
    this.#signal = signal;
    this.#blocksThread = blocksThread;
    signal?.addEventListener("abort", this.#release);
    if (signal?.aborted) this.#release();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<object>> {
    const result = this.#lastNext.then(() => this.#advance());
    this.#lastNext = result.catch(() => {});
    return result;
  }

  async return(): Promise<IteratorResult<object>> {
    this.#left = true;
    this.#release();
    return { done: true, value: undefined };
  }

  async #advance(): Promise<IteratorResult<object>> {
    try {
      if (this.#blocksThread) await new Promise((resolve) => setTimeout(resolve)); // lets the page paint, and abort
      const completion = this.#completion;
      const value = completion && (await this.#core.enter(() => completion.next()));
      if (value && this.#completion) return { done: false, value };
    } catch (error) {
      if (this.#completion) {
        await this.return();
        throw error;
      }
    }
    const signal = this.#left ? undefined : this.#signal;
    const done = await this.return();
    throwIfAborted(signal);
    return done;
  }

  readonly #release = (): void => {
    const completion = this.#completion;
    this.#completion = undefined;
    this.#signal?.removeEventListener("abort", this.#release);
    if (!completion || !this.#core.running) return;
    this.#core.enter(() => {
      completion.abort();
      completion.delete();
    });
  };
}
