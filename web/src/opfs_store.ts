import type { Store, StoredFile } from "./store.js";

const ROOT = "weft-llm";

function ignoreAbsent(error: DOMException): void {
  if (error.name !== "NotFoundError") throw error;
}

function takeLock(folder: string, options: LockOptions): Promise<(() => Promise<void>) | null> {
  return new Promise((resolve, reject) => {
    const hold = (lock: Lock | null): Promise<void> =>
      new Promise((release) => (lock ? resolve(async () => release()) : release(resolve(null))));
    navigator.locks.request(`${ROOT}/${folder}`, options, hold).catch(reject);
  });
}

/** The origin private file system. Only a worker can `open` its files. */
export async function openOpfs(): Promise<Store> {
  if (!navigator.storage?.getDirectory) throw new Error("storage needs a secure page, such as HTTPS or localhost");
  const root = await (await navigator.storage.getDirectory()).getDirectoryHandle(ROOT, { create: true });
  const file = async (folder: string, name: string, create: boolean): Promise<FileSystemFileHandle> =>
    (await root.getDirectoryHandle(folder, { create })).getFileHandle(name, { create });
  return {
    folders: () => Array.fromAsync(root.keys()),
    readText: async (folder, name) => (await (await file(folder, name, false)).getFile()).text(),
    async writeText(folder, name, text) {
      await new Blob([text]).stream().pipeTo(await (await file(folder, name, true)).createWritable());
    },
    async open(folder, name) {
      const handle = (await file(folder, name, true)) as unknown as { createSyncAccessHandle(): Promise<StoredFile> };
      return handle.createSyncAccessHandle();
    },
    async remove(folder, name) {
      const removal = name
        ? root.getDirectoryHandle(folder).then((handle) => handle.removeEntry(name))
        : root.removeEntry(folder, { recursive: true });
      await removal.catch(ignoreAbsent);
    },
    async lock(folder, waiting) {
      const free = await takeLock(folder, { ifAvailable: true });
      if (!free) waiting?.onWait();
      return free ?? ((await takeLock(folder, { signal: waiting?.signal })) as () => Promise<void>);
    },
  };
}
