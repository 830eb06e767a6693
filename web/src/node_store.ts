import { closeSync, constants, fstatSync, fsyncSync, ftruncateSync, openSync, readSync, writeSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "./errors.js";
import type { Store } from "./store.js";

const POLL_MS = 200;
const HEARTBEAT_MS = 5000;
/** A lock's process id may have been given to another process since. */
const STALE_MS = 60_000;

async function isAbandoned(lockPath: string): Promise<boolean> {
  try {
    if (Date.now() - (await stat(lockPath)).mtimeMs > STALE_MS) return true;
    const owner = Number(await readFile(lockPath, "utf8"));
    if (owner) process.kill(owner, 0); // only asks whether it exists
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}

async function createLock(path: string): Promise<boolean> {
  if (await isAbandoned(path)) await rm(path, { force: true });
  return writeFile(path, String(process.pid), { flag: "wx" }).then(
    () => true,
    (error) => (error.code === "EEXIST" ? false : Promise.reject(error)),
  );
}

/** `downloads` in the folder where the native program keeps its references. */
export async function openStore(): Promise<Store> {
  const { WEFT_CACHE, XDG_CACHE_HOME } = process.env;
  const root = join(WEFT_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "weft"), "downloads");
  await mkdir(root, { recursive: true });
  const prepared = async (folder: string, name: string): Promise<string> => {
    await mkdir(join(root, folder), { recursive: true });
    return join(root, folder, name);
  };
  return {
    folders: async () => (await readdir(root)).filter((name) => !name.endsWith(".lock")),
    readText: (folder, name) => readFile(join(root, folder, name), "utf8"),
    async writeText(folder, name, text) {
      const path = await prepared(folder, name);
      await writeFile(`${path}.new`, text);
      await rename(`${path}.new`, path);
    },
    async open(folder, name) {
      const file = openSync(await prepared(folder, name), constants.O_RDWR | constants.O_CREAT);
      return {
        read: (target, { at }) => readSync(file, target, 0, target.length, at),
        write: (bytes, { at }) => writeSync(file, bytes, 0, bytes.length, at),
        getSize: () => fstatSync(file).size,
        truncate: (size) => ftruncateSync(file, size),
        flush: () => fsyncSync(file),
        close: () => closeSync(file),
      };
    },
    remove: (folder, name = "") => rm(join(root, folder, name), { recursive: true, force: true }),
    async lock(folder, waiting) {
      const path = join(root, `${folder}.lock`);
      for (let tries = 0; !(await createLock(path)); tries++) {
        if (tries === 0) waiting?.onWait();
        await sleep(POLL_MS, undefined, { signal: waiting?.signal });
      }
      const heartbeat = setInterval(() => deferred(utimes(path, new Date(), new Date())), HEARTBEAT_MS).unref();
      return () => {
        clearInterval(heartbeat);
        return rm(path, { force: true });
      };
    },
  };
}
