// What a page tells bench/browser.py.
export function report(name, value) {
  const binary = ArrayBuffer.isView(value);
  const body = new Blob([binary ? value : JSON.stringify(value)], { type: binary ? "" : "application/json" });
  return fetch(`/${name}`, { method: "POST", body });
}

/** As in a browser that lacks them. */
export function hideFeatures(hidden) {
  const offered = Object.getOwnPropertyDescriptor(GPUAdapter.prototype, "features").get;
  Object.defineProperty(GPUAdapter.prototype, "features", {
    get() {
      return new Set(offered.call(this)).difference(new Set(hidden));
    },
  });
}

export async function reportUntilDone(measure) {
  // An engine's worker can fail without rejecting anything that is awaited.
  const crash = new Promise((_, reject) => addEventListener("error", (event) => reject(event.error ?? event.message)));
  await Promise.race([measure(), crash]).catch((error) => report("error", String(error?.stack ?? error)));
  await report("done", true);
}
