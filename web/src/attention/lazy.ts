import type { Runtime } from "../platform.js";
import type { AttentionApi } from "./types.js";

/** Loads the code at the first call, so that a page which only runs models never fetches it. */
export function attentionOn(runtime: Runtime): AttentionApi {
  let api: AttentionApi | undefined;
  const forward =
    (name: keyof AttentionApi) =>
    async (...given: unknown[]) => {
      const { createApi } = await import("./api.js");
      api ??= createApi(runtime);
      return Reflect.apply(api[name], api, given);
    };
  return {
    attention: forward("attention"),
    prepareAttention: forward("prepareAttention"),
    releaseAttention: forward("releaseAttention"),
  };
}
