import type { KernelTier } from "../gpu_adapter.js";

/** `"f32"`, `"f16"`, `"bf16"`, `"f64"`, `"bool"`, `"i64"` and the other integers; or ONNX's names, as `"float16"`. */
export type Dtype = string;

export interface TensorInfo {
  shape: readonly number[];
  dtype: Dtype;
}

/** `dtype` may be left out if the array implies it. A `Uint16Array` holds the bits of f16 or bf16. */
export interface ArrayTensor {
  data: ArrayBufferView;
  shape: readonly number[];
  dtype?: Dtype;
}

/** A storage buffer. `offset` is in bytes, and a multiple of the device's `minStorageBufferOffsetAlignment`. */
export interface BufferPlace {
  buffer: GPUBuffer;
  offset?: number;
}

export interface BufferTensor extends TensorInfo, BufferPlace {}

export interface AttentionInputs<T> {
  Q: T;
  K: T;
  V: T;
  attn_mask?: T;
  past_key?: T;
  past_value?: T;
  nonpad_kv_seqlen?: T;
}

export type OutputName = "Y" | "present_key" | "present_value" | "qk_matmul_output";

/** ONNX's attributes, and the `opset` whose rules apply. */
export interface AttentionAttributes {
  is_causal?: 0 | 1 | boolean;
  scale?: number;
  softcap?: number;
  softmax_precision?: number;
  qk_matmul_output_mode?: 0 | 1 | 2 | 3;
  q_num_heads?: number;
  kv_num_heads?: number;
  left_window_size?: number;
  right_window_size?: number;
  opset?: 23 | 24 | 25;
}

export interface AttentionOptions<Name extends OutputName = "Y"> {
  /** By default `["Y"]`. */
  outputs?: readonly Name[];
  kernels?: "auto" | KernelTier;
  /** Forces one of `weft attention --list`. */
  variant?: string;
  /** @internal Overrides kernel settings, for measuring. */
  tuning?: string;
}

export interface ArrayOptions<Name extends OutputName = "Y"> extends AttentionOptions<Name> {
  device?: "auto" | "gpu" | "cpu";
}

export interface BufferOptions<Name extends OutputName = "Y"> extends AttentionOptions<Name> {
  device: GPUDevice;
  /** Where outputs go. The others get new buffers, which are the caller's to destroy. */
  into?: Partial<Record<Name, BufferPlace>>;
}

/** The operator compiled for some shapes. It may be bound to any number of sets of buffers. */
export interface PreparedAttention<Name extends OutputName = "Y"> {
  readonly variant: string;
  /** `bytes` is the least size of a buffer for the output. */
  readonly outputs: Record<Name, TensorInfo & { bytes: number }>;
  bind(places: AttentionInputs<BufferPlace> & Record<Name, BufferPlace>): BoundAttention;
  /** Frees its scratch buffers. */
  destroy(): void;
}

export interface BoundAttention {
  /** Adds all the dispatches to a pass. It changes the pass's pipeline and bind group 0. */
  encode(pass: GPUComputePassEncoder): void;
  /** Submits them itself, in pieces short enough that no driver resets the GPU. */
  submit(): void;
}

export interface AttentionApi {
  /** ONNX's Attention on the caller's device. It resolves once the work is queued; nothing is read back. */
  attention<Name extends OutputName = "Y">(
    inputs: AttentionInputs<BufferTensor | ArrayTensor>,
    attributes: AttentionAttributes,
    options: BufferOptions<Name>,
  ): Promise<Record<Name, BufferTensor>>;
  /** ONNX's Attention on typed arrays. Y has Q's kind of array. */
  attention<Name extends OutputName = "Y">(
    inputs: AttentionInputs<ArrayTensor>,
    attributes?: AttentionAttributes,
    options?: ArrayOptions<Name>,
  ): Promise<Record<Name, Required<ArrayTensor>>>;
  /** Compiles the operator, so that it can be encoded into the caller's own passes. */
  prepareAttention<Name extends OutputName = "Y">(
    inputs: AttentionInputs<TensorInfo>,
    attributes: AttentionAttributes,
    options: AttentionOptions<Name> & { device: GPUDevice },
  ): Promise<PreparedAttention<Name>>;
  /** Frees the devices and the memory that calls on typed arrays keep, once those under way have ended. */
  releaseAttention(): Promise<void>;
}
