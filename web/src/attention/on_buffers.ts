import { WeftError } from "../errors.js";
import { COPY_DST, COPY_SRC, STORAGE } from "../gpu_device.js";
import { bytesOf, type Call, type Inputs, modelOf, named } from "./call.js";
import { compilePlan, inWords, type Plan, Prepared } from "./prepared.js";
import type { BufferPlace, BufferTensor } from "./types.js";

export interface BufferJob {
  device: GPUDevice;
  call: Call;
  plan: Plan;
  inputs: Inputs;
  into: Record<string, BufferPlace | undefined>;
}

/** `work` must not wait, since the scopes would meanwhile catch the errors of the device's owner. */
export async function checked<T>(device: GPUDevice, work: () => T): Promise<T> {
  device.pushErrorScope("validation");
  device.pushErrorScope("out-of-memory");
  const result = new Promise<T>((resolve) => resolve(work()));
  const [memory, validation] = await Promise.all([device.popErrorScope(), device.popErrorScope(), result]);
  if (memory) throw new WeftError("out_of_memory", `the GPU is out of memory: ${memory.message}`);
  if (validation) throw new WeftError("device", `the GPU refused a command: ${validation.message}`);
  return result;
}

function createBuffer(device: GPUDevice, name: string, bytes: number): GPUBuffer {
  if (bytes > device.limits.maxBufferSize) {
    throw new WeftError("out_of_memory", `${name} needs ${bytes} bytes, more than the device's maxBufferSize`);
  }
  return device.createBuffer({ label: name, size: inWords(bytes), usage: STORAGE | COPY_SRC | COPY_DST });
}

function upload(device: GPUDevice, name: string, bytes: Uint8Array<ArrayBuffer>): GPUBuffer {
  const buffer = createBuffer(device, name, bytes.length);
  const whole = bytes.length - (bytes.length % 4);
  device.queue.writeBuffer(buffer, 0, bytes, 0, whole);
  if (whole < bytes.length)
    device.queue.writeBuffer(
      buffer,
      whole,
      Uint8Array.from({ length: 4 }, (_, i) => bytes[whole + i] ?? 0),
    );
  return buffer;
}

/** Queues the operator on the caller's device. Inputs that are typed arrays are uploaded first. */
export async function runOnBuffers({
  device,
  call,
  plan,
  inputs,
  into,
}: BufferJob): Promise<Record<string, BufferTensor>> {
  const kernels = await compilePlan(device, plan);
  const temporary: { destroy(): void }[] = [];
  const created: GPUBuffer[] = [];
  const places: Record<string, BufferPlace> = {};
  const outputs: Record<string, BufferTensor> = {};
  const queue = (): void => {
    for (const [name, { role, bytes, shape }] of Object.entries(plan.buffers)) {
      const input = named(inputs, name);
      if (input?.buffer) {
        places[name] = input as BufferPlace;
      } else if (input) {
        const data = bytesOf(name, input);
        if (data.length !== bytes) {
          throw new WeftError(
            "invalid_input",
            `${name} has ${data.length} bytes, but its shape and dtype need ${bytes}`,
          );
        }
        places[name] = { buffer: upload(device, name, data) };
        temporary.push(places[name].buffer);
      } else if (role === "output") {
        const place = named(into, name) ?? { buffer: createBuffer(device, name, bytes) };
        if (place !== named(into, name)) created.push(place.buffer);
        const dtype = call.inputs.find((other) => other.name.toUpperCase() === modelOf(name))?.dtype as string;
        outputs[name] = { ...place, shape, dtype };
        places[name] = place;
      }
    }
    const stray = Object.keys(into).find((name) => !named(outputs, name));
    if (stray) throw new WeftError("invalid_input", `into names ${stray}, which is not among the outputs`);
    const prepared = new Prepared(device, plan, kernels);
    temporary.push(prepared);
    prepared.bind(places).submit();
  };
  try {
    await checked(device, queue);
    return outputs;
  } catch (error) {
    temporary.push(...created);
    throw error;
  } finally {
    for (const resource of temporary) resource.destroy();
  }
}
