import type { Core, Engine } from "./core.js";
import { disposedError } from "./errors.js";
import type { Calls, Chunks, Runner } from "./runner.js";
import type { ModelInfo } from "./types.js";

/** An engine on this thread. */
export class LocalRunner implements Runner {
  readonly info: ModelInfo;
  readonly #core: Core;
  #engine: Engine | undefined;

  constructor(core: Core, engine: Engine) {
    this.#core = core;
    this.#engine = engine;
    this.info = this.#use((engine) => engine.info());
  }

  get memoryBytes(): number {
    return this.#engine && this.#core.running ? this.#use((engine) => engine.memoryBytes()) : 0;
  }

  call<Name extends keyof Calls>(name: Name, ...parameters: Parameters<Calls[Name]>): ReturnType<Calls[Name]> {
    return this.#use((engine) => Reflect.apply(engine[name], engine, parameters));
  }

  async complete(isChat: boolean, request: string): Promise<Chunks> {
    const completion = await this.#use((engine) => engine.complete(isChat, request));
    return {
      next: async () => this.#use((engine) => engine.next(completion)),
      release: () => {
        if (!this.#core.running) return;
        this.#core.enter(() => {
          completion.abort();
          completion.delete();
        });
      },
    };
  }

  async close(): Promise<void> {
    const engine = this.#engine;
    this.#engine = undefined;
    try {
      await this.#core.enter(() => engine?.close());
      this.#core.enter(() => engine?.delete());
    } catch {
      // A lost device has nothing left to wait for.
    }
    this.#core.end(disposedError());
  }

  #use<T>(call: (engine: Engine) => T): T {
    const engine = this.#engine;
    if (!engine) throw disposedError();
    return this.#core.enter(() => call(engine));
  }
}
