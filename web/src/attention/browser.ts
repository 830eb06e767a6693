import { browserRuntime } from "../browser_runtime.js";
import { attentionOn } from "./lazy.js";

export { type ErrorKind, WeftError } from "../errors.js";
export type * from "./types.js";

export const { attention, prepareAttention, releaseAttention } = attentionOn(browserRuntime);
