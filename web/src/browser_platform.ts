import { browserRuntime } from "./browser_runtime.js";
import { openOpfs } from "./opfs_store.js";
import type { Platform } from "./platform.js";
import { blobSource } from "./source.js";

/** Browsers round `deviceMemory` to a power of two, and many report no more than this. */
const MOST_REPORTED_GIB = 8;

export function browserPlatform(baseUrl: string): Platform {
  const gibibytes = (navigator as { deviceMemory?: number }).deviceMemory ?? MOST_REPORTED_GIB;
  return {
    ...browserRuntime,
    hub: {},
    baseUrl,
    maxBytes: gibibytes < MOST_REPORTED_GIB ? gibibytes * 2 ** 30 : Number.POSITIVE_INFINITY,
    openPath: async () => null,
    async openStore() {
      if (!("FileSystemSyncAccessHandle" in globalThis)) throw new Error("that needs a worker on a secure page");
      return openOpfs();
    },
    spool: async (body) => blobSource(await new Response(body).blob()), // browsers keep large blobs on disk
  };
}
