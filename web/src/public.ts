export { type ErrorKind, WeftError } from "./errors.js";
export type { KernelTier } from "./gpu_adapter.js";
export type { Model } from "./model.js";
export type * from "./types.js";
