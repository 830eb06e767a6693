import { $, exportButtons, formatBytes, table } from "./dom.js";
import { session } from "./session.js";

const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
];

async function describeGpu() {
  if (!navigator.gpu) return { WebGPU: isSecureContext ? "not offered" : "needs HTTPS or localhost" };
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" }).catch(() => null);
  if (!adapter) return { WebGPU: "no adapter" };
  const { info, features, limits } = adapter;
  return {
    adapter: [info.vendor, info.architecture, info.description].filter(Boolean).join(" ") || "not told",
    "software adapter": info.isFallbackAdapter ? "yes" : "no",
    "subgroup sizes": features.has("subgroups") ? `${info.subgroupMinSize} to ${info.subgroupMaxSize}` : "none",
    ...Object.fromEntries(LIMITS.map((name) => [name, limits[name]])),
    features: [...features].sort().join(", "),
    "WGSL features": [...navigator.gpu.wgslLanguageFeatures].sort().join(", "),
  };
}

async function show() {
  const storage = await navigator.storage?.estimate().catch(() => null);
  const info = session.model?.info;
  const facts = {
    browser: navigator.userAgent,
    ...(info && { model: info.name, "runs on": [info.description, ...info.notices].join("; ") }),
    memory: navigator.deviceMemory ? `about ${navigator.deviceMemory} GiB` : "not told",
    storage: storage ? `${formatBytes(storage.usage)} used of ${formatBytes(storage.quota)}` : "none",
    ...(await describeGpu()),
  };
  $("#report .results").replaceChildren(
    exportButtons({ "weft-device.json": JSON.stringify({ version: 1, ...facts }, null, 2) }),
    table([["property", "value"], ...Object.entries(facts)]),
  );
}

$("#report").addEventListener("show", show);
session.addEventListener("change", () => $("#report").hidden || show());
