import { throwIfAborted } from "./errors.js";
import type { Chunks } from "./runner.js";

/** A request's chunks, or its one whole reply. Ending it in any way, even before the first `next`, frees the request. */
export class Replies implements AsyncIterableIterator<object> {
  readonly #signal: AbortSignal | undefined;
  #chunks: Chunks | undefined;
  #lastNext: Promise<unknown> = Promise.resolve();
  #left = false;

  constructor(chunks: Chunks, signal: AbortSignal | undefined) {
    this.#chunks = chunks;
    this.#signal = signal;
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
      const value = await this.#chunks?.next();
      if (value && this.#chunks) return { done: false, value };
    } catch (error) {
      if (this.#chunks) {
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
    const chunks = this.#chunks;
    this.#chunks = undefined;
    this.#signal?.removeEventListener("abort", this.#release);
    chunks?.release();
  };
}
