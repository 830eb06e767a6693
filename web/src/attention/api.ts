import { toText } from "../arguments.js";
import { Core } from "../core.js";
import { asWeftError, WeftError } from "../errors.js";
import { type AdapterInfo, capabilitiesOf, infoOf } from "../gpu_adapter.js";
import type { Runtime } from "../platform.js";
import createModule from "../weft_attention.js";
import { type AttentionExports, bytesOf, type Call, type Inputs, modelOf, named, type Runner, toCall } from "./call.js";
import { checked, runOnBuffers } from "./on_buffers.js";
import { compilePlan, type Plan, Prepared } from "./prepared.js";
import type { ArrayOptions, ArrayTensor, AttentionApi, BufferOptions, OutputName } from "./types.js";

const MAX_PLANS = 64;

interface Instance {
  core: Core<AttentionExports>;
  runners: Map<string, Runner>;
}

/** The bytes in the same kind of array as `model`. */
function like(model: ArrayBufferView, bytes: Uint8Array): ArrayBufferView {
  if (model instanceof Uint8Array) return bytes;
  return new (model.constructor as new (buffer: ArrayBufferLike) => ArrayBufferView)(bytes.buffer);
}

export function createApi(runtime: Runtime): AttentionApi {
  let compiled: WebAssembly.Module | undefined;
  let instance: Instance | undefined;
  let lastTurn: Promise<unknown> = Promise.resolve();
  const plans = new Map<string, Plan>();
  const adapters = new WeakMap<GPUDevice, AdapterInfo>();

  /** Work in wasm runs one job at a time. */
  function inTurn<T>(job: () => Promise<T>): Promise<T> {
    const turn = lastTurn.then(job);
    lastTurn = turn.catch(() => {});
    return turn;
  }

  async function start(): Promise<Instance> {
    if (instance?.core.running) return instance;
    try {
      compiled ??= await runtime.compileWasm(new URL("../weft_attention.wasm", import.meta.url));
      instance = { core: await Core.start(createModule, compiled, runtime.findGpu), runners: new Map() };
      return instance;
    } catch (error) {
      throw asWeftError(error, "io", "cannot start weft_attention.wasm");
    }
  }

  async function planFor(call: Call, { device, kernels = "auto" }: BufferOptions<OutputName>): Promise<Plan> {
    if (!["auto", "portable", "fast", "matrix"].includes(kernels)) {
      throw new WeftError("invalid_input", `kernels must be auto, portable, fast or matrix, not '${String(kernels)}'`);
    }
    if (!device?.queue) throw new WeftError("invalid_input", "device must be a GPUDevice");
    const info = adapters.get(device) ?? (await infoOf(device, runtime.findGpu));
    adapters.set(device, info);
    const capabilities = capabilitiesOf(device, info, kernels === "auto" ? "matrix" : kernels);
    if (kernels === "matrix" && capabilities.matrices.length === 0) {
      throw new WeftError("unsupported", "the device was not opened with subgroup matrices and shader-f16");
    }
    const shapes = capabilities.matrices.map(({ M, N, K }) => [M, N, K]);
    const key = JSON.stringify([call, capabilities, shapes]);
    const plan: Plan =
      plans.get(key) ??
      JSON.parse(await inTurn(async () => (await start()).core.enter((exports) => exports.plan(call, capabilities))));
    plans.delete(key);
    plans.set(key, plan);
    if (plans.size > MAX_PLANS) plans.delete(plans.keys().next().value as string);
    return plan;
  }

  async function runOnArrays(call: Call, inputs: Inputs, options: ArrayOptions<OutputName>): Promise<object> {
    const [device, kernels] = [
      toText(options.device ?? "auto", "device"),
      toText(options.kernels ?? "auto", "kernels"),
    ];
    const arrays = call.inputs.map(({ name }) => bytesOf(name, inputs[name] as ArrayTensor));
    const { core, runners } = await start();
    try {
      let runner = runners.get(`${device} ${kernels}`);
      if (!runner) {
        runner = await core.enter((exports) => exports.openRunner(device, kernels));
        runners.set(`${device} ${kernels}`, runner);
        for (const notice of runner.notices()) console.warn(`weft: ${notice}`);
      }
      const outputs = Object.entries(await core.enter(() => runner.run(call, arrays))).map(
        ([name, { shape, bytes }]) => {
          const model = named(inputs, modelOf(name)) as ArrayTensor;
          const dtype = call.inputs.find((input) => inputs[input.name] === model)?.dtype;
          return [name, { data: like(model.data, bytes), shape, dtype }];
        },
      );
      return Object.fromEntries(outputs);
    } catch (error) {
      // The next call starts afresh, which is the way back from a lost GPU.
      if (error instanceof WeftError && error.kind === "device") core.end(error);
      throw error;
    }
  }

  const api = {
    async attention(
      inputs: Inputs,
      attributes = {},
      options: ArrayOptions<OutputName> | BufferOptions<OutputName> = {},
    ) {
      const call = toCall(inputs, attributes, options);
      if (typeof options.device !== "object") {
        if ("into" in options) throw new WeftError("invalid_input", "into needs a GPUDevice as device");
        return inTurn(() => runOnArrays(call, inputs, options));
      }
      const { device, into = {} } = options as BufferOptions<OutputName>;
      return runOnBuffers({
        device,
        call,
        inputs,
        into,
        plan: await planFor(call, options as BufferOptions<OutputName>),
      });
    },
    async prepareAttention(inputs: Inputs, attributes: object, options: BufferOptions<OutputName>) {
      const plan = await planFor(toCall(inputs, attributes, { ...options }), { ...options });
      const kernels = await compilePlan(options.device, plan);
      return checked(options.device, () => new Prepared(options.device, plan, kernels));
    },
    releaseAttention: () => inTurn(async () => instance?.core.end(new WeftError("aborted", "attention was released"))),
  };
  return api as unknown as AttentionApi;
}
