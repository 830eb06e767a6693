import { toCount, toJson, toText, toTokens } from "./arguments.js";
import { throwIfAborted } from "./errors.js";
import type { LogitsRequest, Runs, Study } from "./fidelity.js";
import { Replies } from "./replies.js";
import type { Runner } from "./runner.js";
import type * as api from "./types.js";

/** A model on a device. Calls may overlap, and an error ends only the call it concerns. */
export class Model {
  readonly info: api.ModelInfo;
  readonly completions: api.Endpoint<api.CompletionRequest, api.Completion, api.CompletionChunk>;
  readonly chat: { completions: api.Endpoint<api.ChatRequest, api.ChatCompletion, api.ChatCompletionChunk> };
  readonly #runner: Runner;
  #disposal: Promise<void> | undefined;

  /** @internal */
  constructor(runner: Runner) {
    this.#runner = runner;
    this.info = runner.info;
    const endpoint = (isChat: boolean): unknown => ({
      create: (request: api.GenerationRequest, options?: api.RequestOptions) =>
        this.#create(isChat, request, options?.signal),
    });
    this.completions = endpoint(false) as Model["completions"];
    this.chat = { completions: endpoint(true) } as Model["chat"];
  }

  /** Weights, cache and scratch on the device. */
  get memoryBytes(): number {
    return this.#runner.memoryBytes;
  }

  async tokenize(text: string, { addBos = false } = {}): Promise<number[]> {
    return Array.from(await this.#runner.call("tokenize", toText(text, "text"), addBos));
  }

  async detokenize(tokens: api.Tokens): Promise<string> {
    return this.#runner.call("detokenize", toTokens(tokens));
  }

  /**
   * A row of `info.vocabulary` logits for each token from index `from` on, computed `step` tokens at a time if that is
   * given. Earlier tokens are only context.
   */
  async logits(tokens: api.Tokens, { step = 0, from = 0 } = {}): Promise<Float32Array> {
    return this.#runner.call("logits", toTokens(tokens), toCount(step, "step"), toCount(from, "from"));
  }

  /** @internal What `weft bench --profile --json` reports. */
  async profile(promptTokens: number, generatedTokens: number): Promise<object> {
    return this.#runner.call("profile", promptTokens, generatedTokens);
  }

  /** @internal What `weft validate` would ask of this model. */
  async fidelityRequests(study: Study): Promise<LogitsRequest[]> {
    return this.#runner.call("fidelityRequests", study);
  }

  /** @internal The report of `weft validate` on the answers. */
  async fidelityReport(study: Study, runs: Runs): Promise<{ json: string; html: string }> {
    return this.#runner.call("fidelityReport", study, runs);
  }

  /** Aborts every request and frees the model's memory. */
  dispose(): Promise<void> {
    this.#disposal ??= this.#runner.close();
    return this.#disposal;
  }

  async #create(isChat: boolean, request: api.GenerationRequest, signal?: AbortSignal): Promise<unknown> {
    throwIfAborted(signal);
    const replies = new Replies(await this.#runner.complete(isChat, toJson(request)), signal);
    if (request.stream) return replies;
    const { value } = await replies.next();
    await replies.return();
    return value;
  }
}
