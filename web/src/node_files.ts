import { type FileHandle, open, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { asWeftError, deferred } from "./errors.js";
import type { ModelFiles } from "./platform.js";
import { ChunkedSource, type Source } from "./source.js";

export async function openPath(location: string | URL, loading: AbortSignal): Promise<ModelFiles | null> {
  const path = location instanceof URL ? fileURLToPath(location) : location;
  const found = await stat(path).catch(() => null);
  if (!found) return null;
  const [directory, gguf] = found.isDirectory() ? [path, ""] : [dirname(path), basename(path)];
  return { name: basename(path), gguf, folder: { open: (name) => openFile(join(directory, name), loading) } };
}

export async function spool(body: ReadableStream<Uint8Array>, loading: AbortSignal): Promise<Source<Uint8Array>> {
  const path = join(tmpdir(), `weft-${crypto.randomUUID()}`);
  const file = closedAfter(await open(path, "wx+", 0o600), loading);
  await rm(path); // the handle keeps the bytes, and a crash leaves nothing behind
  for await (const bytes of body) await file.appendFile(bytes);
  return fileSource(file, "the download");
}

async function openFile(path: string, loading: AbortSignal): Promise<Source | null> {
  try {
    return await fileSource(closedAfter(await open(path), loading), path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return null;
    throw asWeftError(error, "io", `cannot open ${path}`);
  }
}

function closedAfter(file: FileHandle, loading: AbortSignal): FileHandle {
  const close = (): Promise<void> => deferred(file.close());
  if (loading.aborted) close();
  else AbortSignal.any([loading]).addEventListener("abort", close); // a signal each, or Node warns of many listeners
  return file;
}

async function fileSource(file: FileHandle, name: string): Promise<Source<Uint8Array>> {
  return new ChunkedSource(name, (await file.stat()).size, async (offset, length) => {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafeSlow(length), 0, length, offset);
    return buffer.subarray(0, bytesRead);
  });
}
