import { toText } from "./arguments.js";
import { asWeftError } from "./errors.js";
import type { Store } from "./store.js";
import type { CachedModel } from "./types.js";

const INDEX = "index.json";
const VERSION = 1;

export interface FileRecord {
  name: string;
  /** Its name in the store, which is never one that a server chose. */
  slot: string;
  /** The hub's digest, or the server's ETag or date. */
  version: string;
  size: number;
  /** How many of its first bytes are stored. */
  stored: number;
  verified: boolean;
}

/** What a model's folder holds. */
export interface Index {
  version: number;
  name: string;
  /** The model has loaded from these files, and all were verified. */
  complete: boolean;
  /** The hub's list of files, for use offline. */
  listing?: string;
  files: FileRecord[];
}

export function emptyIndex(name: string): Index {
  return { version: VERSION, name, complete: false, files: [] };
}

/** Null if there is none, or it is damaged or of another version. */
export async function readIndex(store: Store, folder: string): Promise<Index | null> {
  try {
    const index: Index = JSON.parse(await store.readText(folder, INDEX));
    return index.version === VERSION && index.files.every((file) => /^\d+$/.test(file.slot)) ? index : null;
  } catch {
    return null;
  }
}

export function writeIndex(store: Store, folder: string, index: Index): Promise<void> {
  return store.writeText(folder, INDEX, JSON.stringify(index));
}

export async function listStore(open: () => Promise<Store>): Promise<CachedModel[]> {
  try {
    const store = await open();
    const indexes = await Promise.all((await store.folders()).map((folder) => readIndex(store, folder)));
    const models = indexes
      .filter((index) => index !== null)
      .map(({ name, complete, files }) => ({
        name,
        complete,
        storedBytes: files.reduce((sum, file) => sum + file.stored, 0),
        totalBytes: files.reduce((sum, file) => sum + file.size, 0),
      }));
    return models.sort((a, b) => a.name.localeCompare(b.name));
  } catch (error) {
    throw asWeftError(error, "io", "cannot list the cache");
  }
}

export async function clearStore(open: () => Promise<Store>, name?: string): Promise<void> {
  if (name !== undefined) toText(name, "name");
  try {
    const store = await open();
    for (const folder of await store.folders()) {
      if (name !== undefined && (await readIndex(store, folder))?.name !== name) continue;
      const unlock = await store.lock(folder);
      await store.remove(folder).finally(unlock);
    }
  } catch (error) {
    throw asWeftError(error, "io", "cannot clear the cache");
  }
}
