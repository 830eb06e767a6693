import type { LogitsRequest, Runs, Study } from "./fidelity.js";
import type { ModelInfo } from "./types.js";

/** The engine's calls that give one result. What they take and give can be sent to and from a worker. */
export interface Calls {
  tokenize(text: string, addBos: boolean): Promise<Uint32Array>;
  detokenize(tokens: Uint32Array): Promise<string>;
  logits(tokens: Uint32Array, step: number, from: number): Promise<Float32Array>;
  profile(promptTokens: number, generatedTokens: number): Promise<object>;
  fidelityRequests(study: Study): Promise<LogitsRequest[]>;
  fidelityReport(study: Study, runs: Runs): Promise<{ json: string; html: string }>;
}

/** A request in progress. */
export interface Chunks {
  /** Null after the last. */
  next(): Promise<object | null>;
  /** Ends the request and frees it. */
  release(): void;
}

/** A loaded engine, on this thread or in a worker. */
export interface Runner {
  readonly info: ModelInfo;
  readonly memoryBytes: number;
  call<Name extends keyof Calls>(name: Name, ...parameters: Parameters<Calls[Name]>): ReturnType<Calls[Name]>;
  complete(isChat: boolean, request: string): Promise<Chunks>;
  close(): Promise<void>;
}
