import { toCount } from "../arguments.js";
import { WeftError } from "../errors.js";
import { COPY_DST, encodeDispatches, STORAGE, UNIFORM } from "../gpu_device.js";
import { BINDING_TYPES, compileKernel, type Kernel } from "../gpu_kernel.js";
import { named } from "./call.js";
import type { BoundAttention, BufferPlace, OutputName, PreparedAttention } from "./types.js";

/** src/attention/plan_json.cpp. */
export interface Plan {
  variant: string;
  buffers: Record<string, { role: "input" | "output" | "scratch"; bytes: number; dtype: string; shape: number[] }>;
  uniforms: number[];
  kernels: { wgsl: string; layout: GPUBufferBindingType[] }[];
  submissions: {
    kernel: number;
    workgroups: [number, number, number];
    bindings: { buffer: string; offset: number; size: number }[];
  }[][];
}

interface ReadyKernel {
  layout: GPUBindGroupLayout;
  pipeline: GPUComputePipeline;
}

const compiled = new WeakMap<GPUDevice, Map<string, Kernel>>();

export function compilePlan(device: GPUDevice, plan: Plan): Promise<ReadyKernel[]> {
  const kernels = compiled.get(device) ?? new Map<string, Kernel>();
  compiled.set(device, kernels);
  const ready = plan.kernels.map(async ({ wgsl, layout }) => {
    const accesses = Uint8Array.from(layout, (type) => BINDING_TYPES.indexOf(type));
    const kernel = kernels.get(wgsl) ?? compileKernel(device, wgsl, accesses);
    kernels.set(wgsl, kernel);
    return { layout: kernel.layout, pipeline: await kernel.pipeline };
  });
  return Promise.all(ready);
}

/** WebGPU binds and writes whole words. */
export function inWords(bytes: number): number {
  return Math.ceil(bytes / 4) * 4;
}

/** Replays a plan on the caller's device. */
export class Prepared implements PreparedAttention<OutputName> {
  readonly variant: string;
  readonly outputs = {} as PreparedAttention<OutputName>["outputs"];
  readonly #device: GPUDevice;
  readonly #plan: Plan;
  readonly #kernels: ReadyKernel[];
  readonly #scratch: Record<string, BufferPlace> = {};

  constructor(device: GPUDevice, plan: Plan, kernels: ReadyKernel[]) {
    this.variant = plan.variant;
    this.#device = device;
    this.#plan = plan;
    this.#kernels = kernels;
    for (const [name, { role, bytes, dtype, shape }] of Object.entries(plan.buffers)) {
      if (role === "output") this.outputs[name as OutputName] = { shape, dtype, bytes: inWords(bytes) };
      if (role !== "scratch") continue;
      const usage = name === "uniforms" ? UNIFORM | COPY_DST : STORAGE;
      const buffer = device.createBuffer({ label: `attention ${name}`, size: bytes, usage });
      if (name === "uniforms") device.queue.writeBuffer(buffer, 0, Uint32Array.from(plan.uniforms));
      this.#scratch[name] = { buffer };
    }
  }

  bind(given: object): BoundAttention {
    const places = { ...this.#checkPlaces(given as Record<string, BufferPlace>), ...this.#scratch };
    const submissions = this.#plan.submissions.map((dispatches) =>
      dispatches.map(({ kernel, workgroups: [x, y, z], bindings }) => {
        const { layout, pipeline } = this.#kernels[kernel] as ReadyKernel;
        const entries = bindings.map(({ buffer: name, offset, size }, binding) => {
          const { buffer, offset: start = 0 } = places[name] as BufferPlace;
          return { binding, resource: { buffer, offset: start + offset, size } };
        });
        return { pipeline, bindGroup: this.#device.createBindGroup({ layout, entries }), x, y, z };
      }),
    );
    const all = submissions.flat();
    return {
      encode: (pass) => encodeDispatches(pass, all),
      submit: () => {
        for (const dispatches of submissions) {
          const encoder = this.#device.createCommandEncoder();
          const pass = encoder.beginComputePass();
          encodeDispatches(pass, dispatches);
          pass.end();
          this.#device.queue.submit([encoder.finish()]);
        }
      },
    };
  }

  destroy(): void {
    for (const { buffer } of Object.values(this.#scratch)) buffer.destroy();
  }

  /** WebGPU would refuse these too, but later, and without the tensor's name. */
  #checkPlaces(given: Record<string, BufferPlace>): Record<string, BufferPlace> {
    const places: Record<string, BufferPlace> = {};
    const alignment = this.#device.limits.minStorageBufferOffsetAlignment;
    for (const [name, { role, bytes }] of Object.entries(this.#plan.buffers)) {
      if (role === "scratch" || bytes === 0) continue;
      const refuse = (rule: string): never => {
        throw new WeftError("invalid_input", `${name} ${rule}`);
      };
      const { buffer, offset = 0 } = named(given, name) ?? refuse("needs a buffer");
      if (!(buffer?.usage & STORAGE)) refuse("needs a GPUBuffer with the usage STORAGE");
      if (toCount(offset, `${name}'s offset`) % alignment !== 0)
        refuse(`needs an offset that is a multiple of ${alignment}`);
      if (offset + inWords(bytes) > buffer.size) {
        refuse(`needs ${inWords(bytes)} bytes from offset ${offset}, but its buffer has ${buffer.size}`);
      }
      const other = Object.keys(places).find((earlier) => places[earlier]?.buffer === buffer);
      if (role === "output" && other) refuse(`is written, so it cannot share a buffer with ${other}`);
      places[name] = { buffer, offset };
    }
    return places;
  }
}
