import { asWeftError, deferred, WeftError } from "./errors.js";
import type { Capabilities } from "./gpu_adapter.js";
import { compileKernel, type Kernel } from "./gpu_kernel.js";

// Node has no GPUBufferUsage global.
export const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE, QUERY_RESOLVE] = [0x1, 0x4, 0x8, 0x40, 0x80, 0x200];
const MAX_QUERIES = 4096;
/** Token reads reuse staging buffers of this size. Larger reads are rare, and get their own. */
const POOLED_READ_BYTES = 4096;
const LARGE_WRITE_BYTES = 256 << 10;

interface Dispatch {
  pipeline: GPUComputePipeline;
  bindGroup: GPUBindGroup;
  x: number;
  y: number;
  z: number;
}

/** Objects that wasm refers to by number. */
class Table<T> {
  readonly #items = new Map<number, T>();
  #nextId = 0;

  add(item: T): number {
    this.#items.set(this.#nextId, item);
    return this.#nextId++;
  }

  get(id: number): T {
    const item = this.#items.get(id);
    if (item === undefined) throw new WeftError("internal", `there is no GPU object ${id}`);
    return item;
  }

  take(id: number): T {
    const item = this.get(id);
    this.#items.delete(id);
    return item;
  }
}

/** gpu::Device of src/webgpu/device.h. Typed arrays from wasm are views, valid only until the first await. */
export class Device {
  readonly capabilities: Capabilities;
  readonly #device: GPUDevice;
  readonly #buffers = new Table<GPUBuffer>();
  readonly #kernels = new Table<Kernel>();
  readonly #programs = new Table<Dispatch[]>();
  readonly #reads = new Table<Promise<Uint8Array>>();
  readonly #idleStaging: GPUBuffer[] = [];
  #encoder: GPUCommandEncoder | undefined;
  #lost: WeftError | undefined;

  constructor(device: GPUDevice, capabilities: Capabilities) {
    this.#device = device;
    this.capabilities = capabilities;
    device.lost.then(({ message }) => {
      this.#lost = new WeftError("device", `the GPU was lost: ${message}`);
    });
    this.#openErrorScopes();
  }

  close(): void {
    this.#encoder = undefined;
    this.#device.destroy();
  }

  createBuffer(size: number): number {
    return this.#buffers.add(this.#device.createBuffer({ size, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST }));
  }

  destroyBuffer(buffer: number): void {
    this.#submit();
    this.#buffers.take(buffer).destroy();
  }

  write(buffer: number, offset: number, bytes: Uint8Array<ArrayBuffer>): void {
    this.#submit();
    this.#device.queue.writeBuffer(this.#buffers.get(buffer), offset, bytes);
    // Dawn reuses its staging memory only after a submission, and allocating more is slow.
    if (bytes.length >= LARGE_WRITE_BYTES) this.#device.queue.submit([]);
  }

  copy(from: number, fromOffset: number, to: number, toOffset: number, size: number): void {
    this.#commands().copyBufferToBuffer(this.#buffers.get(from), fromOffset, this.#buffers.get(to), toOffset, size);
  }

  compile(wgsl: string, accesses: Uint8Array): number {
    return this.#kernels.add(compileKernel(this.#device, wgsl, accesses));
  }

  /** Each dispatch is: kernel, three workgroup counts, a number of bindings, then buffer, offset and size for each. */
  async record(numbers: Float64Array): Promise<number> {
    const dispatches: Promise<Dispatch>[] = [];
    let cursor = 0;
    const next = (): number => numbers[cursor++] as number;
    while (cursor < numbers.length) {
      const kernel = this.#kernels.get(next());
      const [x, y, z] = [next(), next(), next()];
      const entries = Array.from({ length: next() }, (_, binding) => ({
        binding,
        resource: { buffer: this.#buffers.get(next()), offset: next(), size: next() },
      }));
      const bindGroup = this.#device.createBindGroup({ layout: kernel.layout, entries });
      dispatches.push(kernel.pipeline.then((pipeline) => ({ pipeline, bindGroup, x, y, z })));
    }
    return this.#programs.add(await this.#checked(Promise.all(dispatches)));
  }

  destroyProgram(program: number): void {
    this.#programs.take(program);
  }

  run(program: number): void {
    this.#submit(); // the GPU starts on the last step while this one is encoded
    encodePass(this.#commands().beginComputePass(), this.#programs.get(program));
  }

  async time(program: number): Promise<Float64Array> {
    const dispatches = this.#programs.get(program);
    const seconds: number[] = [];
    for (let first = 0; first < dispatches.length; first += MAX_QUERIES / 2) {
      seconds.push(...(await this.#timeEach(dispatches.slice(first, first + MAX_QUERIES / 2))));
    }
    return Float64Array.from(seconds);
  }

  startRead(buffer: number, offset: number, size: number): number {
    return this.#reads.add(deferred(this.#read(this.#buffers.get(buffer), offset, size)));
  }

  finishRead(read: number): Promise<Uint8Array> {
    return this.#reads.take(read);
  }

  async finish(): Promise<void> {
    this.#submit();
    await this.#checked(this.#device.queue.onSubmittedWorkDone());
  }

  /** Commands wait for a microtask at most, so that a read shares its submission with the run before it. */
  #commands(): GPUCommandEncoder {
    if (!this.#encoder) {
      this.#encoder = this.#device.createCommandEncoder();
      queueMicrotask(() => this.#submit());
    }
    return this.#encoder;
  }

  #submit(): void {
    if (!this.#encoder) return;
    this.#device.queue.submit([this.#encoder.finish()]);
    this.#encoder = undefined;
  }

  async #read(buffer: GPUBuffer, offset: number, size: number): Promise<Uint8Array> {
    const pooled = size <= POOLED_READ_BYTES;
    const staging =
      (pooled && this.#idleStaging.pop()) ||
      this.#device.createBuffer({ size: Math.max(size, POOLED_READ_BYTES), usage: MAP_READ | COPY_DST });
    let reusable = false;
    try {
      this.#commands().copyBufferToBuffer(buffer, offset, staging, 0, size);
      this.#submit();
      await this.#checked(staging.mapAsync(MAP_READ, 0, size));
      const bytes = new Uint8Array(staging.getMappedRange(0, size)).slice();
      staging.unmap();
      reusable = pooled;
      return bytes;
    } finally {
      if (reusable) this.#idleStaging.push(staging);
      else staging.destroy();
    }
  }

  async #timeEach(dispatches: Dispatch[]): Promise<number[]> {
    const count = 2 * dispatches.length;
    const querySet = this.#device.createQuerySet({ type: "timestamp", count });
    const resolved = this.#device.createBuffer({ size: 8 * count, usage: QUERY_RESOLVE | COPY_SRC });
    try {
      const encoder = this.#commands();
      dispatches.forEach((dispatch, i) => {
        const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
        encodePass(encoder.beginComputePass({ timestampWrites }), [dispatch]);
      });
      encoder.resolveQuerySet(querySet, 0, count, resolved, 0);
      const stamps = new DataView((await this.#read(resolved, 0, 8 * count)).buffer);
      const nanoseconds = (i: number): bigint => stamps.getBigUint64(8 * i, true);
      return dispatches.map((_, i) => Math.max(0, Number(nanoseconds(2 * i + 1) - nanoseconds(2 * i))) / 1e9);
    } finally {
      querySet.destroy();
      resolved.destroy();
    }
  }

  #openErrorScopes(): void {
    this.#device.pushErrorScope("validation");
    this.#device.pushErrorScope("out-of-memory");
  }

  /** Awaits `work`, but throws the root cause instead if anything went wrong since the last check. */
  async #checked<T>(work: Promise<T>): Promise<T> {
    const scopes = [this.#device.popErrorScope(), this.#device.popErrorScope()] as const;
    this.#openErrorScopes();
    const [memory, validation, result] = await Promise.allSettled([...scopes, work]);
    if (this.#lost) throw this.#lost;
    if (memory.status === "fulfilled" && memory.value) {
      throw new WeftError("out_of_memory", `the GPU is out of memory: ${memory.value.message}`);
    }
    if (validation.status === "fulfilled" && validation.value) {
      throw new WeftError("device", `the GPU refused a command: ${validation.value.message}`);
    }
    if (result.status === "rejected") throw asWeftError(result.reason, "device", "the GPU failed");
    return result.value;
  }
}

function encodePass(pass: GPUComputePassEncoder, dispatches: Dispatch[]): void {
  encodeDispatches(pass, dispatches);
  pass.end();
}

export function encodeDispatches(pass: GPUComputePassEncoder, dispatches: Dispatch[]): void {
  let current: GPUComputePipeline | undefined;
  for (const { pipeline, bindGroup, x, y, z } of dispatches) {
    if (pipeline !== current) pass.setPipeline(pipeline);
    current = pipeline;
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(x, y, z);
  }
}
