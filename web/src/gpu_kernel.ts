import { deferred, WeftError } from "./errors.js";

const COMPUTE_STAGE = 0x4;
/** In the order of gpu::Binding::Access. */
export const BINDING_TYPES: GPUBufferBindingType[] = ["uniform", "read-only-storage", "storage"];

export interface Kernel {
  layout: GPUBindGroupLayout;
  pipeline: Promise<GPUComputePipeline>;
}

/** Starts compiling off this thread. An error surfaces when the pipeline is awaited. */
export function compileKernel(device: GPUDevice, code: string, accesses: Uint8Array): Kernel {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  deferred(device.popErrorScope()); // the pipeline fails too, and explains itself below
  const layout = device.createBindGroupLayout({
    entries: Array.from(accesses, (access, binding) => ({
      binding,
      visibility: COMPUTE_STAGE,
      buffer: { type: BINDING_TYPES[access] },
    })),
  });
  const pipeline = device
    .createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module, entryPoint: "main" },
    })
    .catch(async (cause: Error) => {
      const { messages } = await module.getCompilationInfo();
      const error = messages.find((message) => message.type === "error");
      const reason = error
        ? `${error.message} (line ${error.lineNum}: ${code.split("\n")[error.lineNum - 1]?.trim()})`
        : cause.message;
      throw new WeftError("device", `a kernel does not compile: ${reason}`, { cause });
    });
  return { layout, pipeline: deferred(pipeline) };
}
