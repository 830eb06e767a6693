// What the lab's fidelity tab and apps/wasm/fidelity.cpp exchange.
import type { ModelInfo } from "./types.js";

/** Some of the built-in prompts, and the start of a text, whose last tokens are also decoded one at a time. */
export interface Study {
  prompts: number;
  text: string;
  textTokens: number;
  decodeTokens: number;
}

/** The arguments of one call of `logits`. */
export interface LogitsRequest {
  name: string;
  tokens: number[];
  from: number;
  step: number;
}

interface Run extends ModelInfo {
  kvCache: string;
  /** By the requests' names. */
  answers: Record<string, Float32Array>;
}

export interface Runs {
  reference: Run;
  candidates: Run[];
  /** All error is then the kernels'. */
  sameWeights: boolean;
}
