// WebAssembly would turn a wrong type into a number without complaint, so types are checked on this side.
import { asWeftError, WeftError } from "./errors.js";
import type { Tokens } from "./types.js";

export function toCount(value: unknown, name: string): number {
  if (typeof value === "number" && value >>> 0 === value) return value;
  throw new WeftError("invalid_input", `${name} must be a whole number from 0 to 4294967295, not ${String(value)}`);
}

export function toText(value: unknown, name: string): string {
  if (typeof value === "string") return value.toWellFormed();
  throw new WeftError("invalid_input", `${name} must be a string`);
}

export function toTokens(tokens: Tokens): Uint32Array {
  if (!Array.isArray(tokens) && !ArrayBuffer.isView(tokens)) {
    throw new WeftError("invalid_input", "tokens must be an array of ids");
  }
  return Uint32Array.from(tokens, (token) => toCount(token, "a token"));
}

export function toJson(request: unknown): string {
  try {
    return JSON.stringify(request ?? null, (name, value) => {
      if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`${name} is ${value}`);
      if (typeof value === "string") return value.toWellFormed();
      return ArrayBuffer.isView(value) ? Array.from(value as Uint32Array) : value;
    });
  } catch (error) {
    throw asWeftError(error, "invalid_input", "the request is not JSON");
  }
}
