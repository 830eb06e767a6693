import { toCount, toJson, toText, toTokens } from "./arguments.js";
import type { Core, Engine } from "./core.js";
import { throwIfAborted, WeftError } from "./errors.js";
import { Replies } from "./replies.js";
import type * as api from "./types.js";

/** A model on a device. Calls may overlap, and an error ends only the call it concerns. */
export class Model {
  readonly info: api.ModelInfo;
  readonly completions: api.Endpoint<api.CompletionRequest, api.Completion, api.CompletionChunk>;
  readonly chat: { completions: api.Endpoint<api.ChatRequest, api.ChatCompletion, api.ChatCompletionChunk> };
  readonly #core: Core;
  #engine: Engine | undefined;
  #disposal: Promise<void> | undefined;

  /** @internal */
  constructor(core: Core, engine: Engine) {
    this.#core = core;
    this.#engine = engine;
    this.info = this.#use((engine) => engine.info());
    const endpoint = (isChat: boolean): unknown => ({
      create: (request: api.GenerationRequest, options?: api.RequestOptions) =>
        this.#create(isChat, request, options?.signal),
    });
    this.completions = endpoint(false) as Model["completions"];
    this.chat = { completions: endpoint(true) } as Model["chat"];
  }

  /** Weights, cache and scratch on the device. */
  get memoryBytes(): number {
    return this.#engine && this.#core.running ? this.#use((engine) => engine.memoryBytes()) : 0;
  }

  async tokenize(text: string, { addBos = false } = {}): Promise<number[]> {
    const checked = toText(text, "text");
    return Array.from(await this.#use((engine) => engine.tokenize(checked, addBos)));
  }

  async detokenize(tokens: api.Tokens): Promise<string> {
    const ids = toTokens(tokens);
    return this.#use((engine) => engine.detokenize(ids));
  }

  /**
   * A row of `info.vocabulary` logits for each token from index `from` on, computed `step` tokens at a time if that is
   * given. Earlier tokens are only context.
   */
  async logits(tokens: api.Tokens, { step = 0, from = 0 } = {}): Promise<Float32Array> {
    const [ids, rows, first] = [toTokens(tokens), toCount(step, "step"), toCount(from, "from")];
    return this.#use((engine) => engine.logits(ids, rows, first));
  }

  /** @internal What `weft bench --profile --json` reports. */
  async profile(promptTokens: number, generatedTokens: number): Promise<object> {
    return this.#use((engine) => engine.profile(promptTokens, generatedTokens));
  }

  /** Aborts every request and frees the model's memory. */
  dispose(): Promise<void> {
    this.#disposal ??= this.#close();
    return this.#disposal;
  }

  async #close(): Promise<void> {
    const engine = this.#engine;
    this.#engine = undefined;
    try {
      await this.#core.enter(() => engine?.close());
      this.#core.enter(() => engine?.delete());
    } catch {
      // A lost device has nothing left to wait for.
    }
    this.#core.end(disposed());
  }

  #use<T>(call: (engine: Engine) => T): T {
    const engine = this.#engine;
    if (!engine) throw disposed();
    return this.#core.enter(() => call(engine));
  }

  async #create(isChat: boolean, request: api.GenerationRequest, signal?: AbortSignal): Promise<unknown> {
    throwIfAborted(signal);
    const json = toJson(request);
    const completion = await this.#use((engine) => engine.complete(isChat, json));
    const replies = new Replies(this.#core, completion, signal, this.info.device === "cpu");
    if (request.stream) return replies;
    const { value } = await replies.next();
    await replies.return();
    return value;
  }
}

function disposed(): WeftError {
  return new WeftError("aborted", "the model was disposed");
}
