import { toCount, toText } from "../arguments.js";
import type { Resumable } from "../core.js";
import { WeftError } from "../errors.js";
import type { Capabilities } from "../gpu_adapter.js";
import type { ArrayTensor, AttentionOptions, BufferTensor, OutputName } from "./types.js";

/** apps/wasm/attention_exports.cpp. */
export interface AttentionExports extends Resumable {
  plan(call: Call, capabilities: Capabilities): Promise<string>;
  openRunner(device: string, kernels: string): Promise<Runner>;
}

export interface Runner {
  notices(): string[];
  run(call: Call, arrays: Uint8Array[]): Promise<Record<string, { shape: number[]; bytes: Uint8Array }>>;
}

/** The arguments with their JavaScript types checked. The operator's own rules are checked in wasm. */
export interface Call {
  inputs: { name: string; dtype: string; shape: number[] }[];
  attributes: { name: string; value: number }[];
  outputs: string[];
  variant: string;
  tuning: string;
}

export type Inputs = Record<string, Partial<ArrayTensor & BufferTensor>>;

function entriesOf<T>(object: Record<string, T>, name: string): [string, T][] {
  if (typeof object !== "object" || object === null) throw new WeftError("invalid_input", `${name} must be an object`);
  return Object.entries(object).filter(([, value]) => value !== undefined && value !== null);
}

function toArray<T>(list: readonly T[] | undefined, name: string): T[] {
  if (Array.isArray(list)) return list;
  throw new WeftError("invalid_input", `${name} must be an array`);
}

/** Float32Array gives "float32", and BigInt64Array "int64". */
function impliedDtype(data: ArrayBufferView | undefined): string | undefined {
  return ArrayBuffer.isView(data) ? data.constructor.name.replace(/^Big|Array$/g, "").toLowerCase() : undefined;
}

function dtypeOf(name: string, { data, dtype }: Inputs[string]): string {
  // Bytes say nothing of what they hold, and a mask of them is far likelier to be bool than a bias.
  if (dtype === undefined && data instanceof Uint8Array) {
    throw new WeftError("invalid_input", `${name} is a Uint8Array, and needs a dtype such as "bool"`);
  }
  const implied = impliedDtype(data);
  const stated = toText(dtype ?? implied, `${name}'s dtype`);
  if (implied?.startsWith("float") && stated.toLowerCase().replace("float", "f") !== implied.replace("float", "f")) {
    throw new WeftError("invalid_input", `${name} has the dtype ${stated}, but its data is ${implied}`);
  }
  return stated;
}

export function toCall(inputs: Inputs, attributes: object, options: AttentionOptions<OutputName>): Call {
  return {
    inputs: entriesOf(inputs, "the inputs").map(([name, tensor]) => ({
      name,
      shape: toArray(tensor.shape, `${name}'s shape`).map((length) => toCount(length, `each of ${name}'s lengths`)),
      dtype: dtypeOf(name, tensor),
    })),
    attributes: entriesOf(attributes as Record<string, unknown>, "the attributes").map(([name, value]) => {
      if (["number", "bigint", "boolean"].includes(typeof value)) return { name, value: Number(value) };
      throw new WeftError("invalid_input", `${name} must be a number`);
    }),
    outputs: toArray(options.outputs ?? ["Y"], "outputs").map((name) => toText(name, "each of outputs")),
    variant: toText(options.variant ?? "auto", "variant"),
    tuning: toText(options.tuning ?? "", "tuning"),
  };
}

/** The entry whose key is `name` in any letter case. */
export function named<T>(object: Record<string, T>, name: string): T | undefined {
  return object[name] ?? Object.entries(object).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}

/** The input whose dtype an output has. */
export function modelOf(output: string): string {
  return output === "present_value" ? "V" : "Q";
}

export function bytesOf(name: string, { data }: Inputs[string]): Uint8Array<ArrayBuffer> {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);
  throw new WeftError("invalid_input", `${name} needs a typed array as data, or a buffer and its GPUDevice as device`);
}
