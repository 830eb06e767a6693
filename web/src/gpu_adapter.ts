import { asWeftError } from "./errors.js";
import { Device } from "./gpu_device.js";

export type KernelTier = "portable" | "fast" | "matrix";

/** gpu::Capabilities of src/webgpu/device.h. */
export interface Capabilities {
  adapter: string;
  software: boolean;
  f16: boolean;
  packedDot: boolean;
  subgroups: boolean;
  minSubgroupSize: number;
  maxSubgroupSize: number;
  matrices: MatrixConfig[];
  timestamps: boolean;
  bindingBytes: number;
  workgroupBytes: number;
  workgroupThreads: number;
}

interface MatrixConfig {
  componentType: string;
  resultComponentType: string;
  M: number;
  N: number;
  K: number;
}

export type AdapterInfo = GPUAdapterInfo & { subgroupMatrixConfigs?: Iterable<MatrixConfig> };

const MATRIX_FEATURE = "chromium-experimental-subgroup-matrix";

const TIER_FEATURES: Record<KernelTier, string[]> = {
  portable: ["timestamp-query"],
  fast: ["timestamp-query", "shader-f16", "subgroups"],
  matrix: ["timestamp-query", "shader-f16", "subgroups", MATRIX_FEATURE],
};

const RAISED_LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
] as const;

/** Opens the best adapter with what the tier may use, or returns null if there is none. */
export async function openDevice(gpu: GPU | undefined, tier: KernelTier): Promise<Device | null> {
  try {
    const adapter = await gpu?.requestAdapter({ powerPreference: "high-performance" });
    if (!gpu || !adapter) return null;
    const limits = tier === "portable" ? [] : RAISED_LIMITS;
    const features = TIER_FEATURES[tier].filter((feature) => adapter.features.has(feature));
    const device = await adapter.requestDevice({
      requiredFeatures: features as GPUFeatureName[],
      requiredLimits: Object.fromEntries(limits.map((name) => [name, adapter.limits[name]])),
    });
    const packedDot = tier !== "portable" && gpu.wgslLanguageFeatures.has("packed_4x8_integer_dot_product");
    return new Device(device, { ...describe(adapter.info, features, device.limits), packedDot });
  } catch (error) {
    throw asWeftError(error, "device", "cannot open the GPU");
  }
}

/** Dawn lists matrix shapes only in an adapter's info, so for those an adapter of the same GPU is looked up. */
export async function infoOf(device: GPUDevice, findGpu: () => Promise<GPU | undefined>): Promise<AdapterInfo> {
  const own: AdapterInfo = device.adapterInfo;
  if (!device.features.has(MATRIX_FEATURE) || [...(own.subgroupMatrixConfigs ?? [])].length > 0) return own;
  for (const powerPreference of ["high-performance", "low-power"] as const) {
    const info = (await (await findGpu())?.requestAdapter({ powerPreference }))?.info;
    if (info?.vendor === own.vendor && info.architecture === own.architecture && info.device === own.device)
      return info;
  }
  return own;
}

/** What the tier may use of a device that the caller opened. */
export function capabilitiesOf(device: GPUDevice, info: AdapterInfo, tier: KernelTier): Capabilities {
  const features = TIER_FEATURES[tier].filter((feature) => device.features.has(feature));
  return { ...describe(info, features, device.limits), packedDot: false };
}

function describe(info: AdapterInfo, features: string[], limits: GPUSupportedLimits): Omit<Capabilities, "packedDot"> {
  const subgroups = features.includes("subgroups");
  const f16 = features.includes("shader-f16");
  const matrices = f16 && features.includes(MATRIX_FEATURE) ? [...(info.subgroupMatrixConfigs ?? [])] : [];
  // Browsers hide the device's name or give its PCI id, but tell its vendor and family.
  const name = /^(0x|$)/.test(info.device) ? `${info.vendor} ${info.architecture}` : info.device;
  return {
    adapter: name.replaceAll("-", " ").trim() || "GPU",
    software: info.isFallbackAdapter,
    f16,
    subgroups,
    minSubgroupSize: (subgroups && info.subgroupMinSize) || 0,
    maxSubgroupSize: (subgroups && info.subgroupMaxSize) || 0,
    matrices: matrices.filter((shape) => shape.componentType === "f16" && shape.resultComponentType === "f32"),
    timestamps: features.includes("timestamp-query"),
    bindingBytes: Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize),
    workgroupBytes: limits.maxComputeWorkgroupStorageSize,
    workgroupThreads: Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
  };
}
