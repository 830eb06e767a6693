import type { Core } from "./core.js";
import { WeftError } from "./errors.js";
import { fetchText, type HttpContext, httpSource } from "./http.js";
import type { ModelFiles, Platform } from "./platform.js";
import { blobSource, bytesSource, type Source } from "./source.js";
import type { LoadOptions, ModelSource } from "./types.js";

interface Surroundings {
  core: Core;
  platform: Platform;
  http: HttpContext;
  hub: LoadOptions["hub"];
}

const GGUF_NAME = /\.gguf$/i;
const UNNAMED = "model";

/** Works out which files the first argument of `load` means. */
export async function locate(source: ModelSource, surroundings: Surroundings): Promise<ModelFiles> {
  if (typeof source === "string" || source instanceof URL) return locateByName(source, surroundings);
  if (source instanceof Blob) return oneFile(source instanceof File ? source.name : UNNAMED, blobSource(source));
  if (source instanceof ArrayBuffer) return oneFile(UNNAMED, bytesSource(new Uint8Array(source)));
  if (source instanceof Uint8Array) return oneFile(UNNAMED, bytesSource(source));
  const files = source?.[Symbol.iterator] ? [...source] : [];
  if (files.length > 0 && files.every((file) => file instanceof File)) return pickedFiles(files);
  throw new WeftError("invalid_input", "the model must be a hub name, a URL, a path, a File, a list of Files or bytes");
}

async function locateByName(name: string | URL, surroundings: Surroundings): Promise<ModelFiles> {
  const { platform, http } = surroundings;
  const text = String(name);
  const local = await platform.openPath(text.startsWith("file:") ? new URL(text) : text, http.signal);
  if (local) return local;
  // "models/tiny.gguf" is a relative URL, though it looks like a hub name.
  const onHub = GGUF_NAME.test(text) ? null : await hubFiles(text, surroundings);
  if (onHub) return onHub;
  const url = text.trim() ? URL.parse(text, platform.baseUrl()) : null;
  if (url && ["http:", "https:", "blob:"].includes(url.protocol)) return urlFiles(url, http);
  throw new WeftError("invalid_input", `"${text}" is not a file, a folder, a URL or a hub name`);
}

function oneFile(gguf: string, source: Source): ModelFiles {
  return { name: gguf, gguf, folder: { open: async (name) => (name === gguf ? source : null) } };
}

function pickedFiles(files: File[]): ModelFiles {
  const names = files.map((file) => file.name).sort();
  const open = async (name: string): Promise<Source | null> => {
    const file = files.find((file) => file.name === name);
    return file ? blobSource(file) : null;
  };
  const gguf = names.includes("config.json") ? "" : names.find((name) => GGUF_NAME.test(name));
  if (gguf === undefined) throw new WeftError("invalid_input", "the files include neither a GGUF nor config.json");
  return { name: gguf || UNNAMED, gguf, folder: { open } };
}

/** A URL that ends in a slash is a checkpoint folder. */
function urlFiles(url: URL, http: HttpContext): ModelFiles {
  const gguf = url.protocol === "blob:" ? UNNAMED : url.pathname.slice(url.pathname.lastIndexOf("/") + 1);
  const sibling = (name: string): URL => new URL(`./${name.replace(/[?#]/g, encodeURIComponent)}${url.search}`, url);
  const open = (name: string): Promise<Source | null> => httpSource(name === gguf ? url : sibling(name), http);
  return { name: gguf || url.origin + url.pathname, gguf, folder: { open } };
}

async function hubFiles(name: string, { core, platform, http, hub }: Surroundings): Promise<ModelFiles | null> {
  const endpoint = hub?.endpoint || platform.hub().endpoint || "https://huggingface.co";
  const token = hub?.token || platform.hub().token;
  const context = { ...http, headers: token ? { Authorization: `Bearer ${token}` } : http.headers };
  const fetchListing = async (url: string): Promise<string> => fetchText(new URL(url), context);
  const choice = await core.enter((exports) => exports.listHubFiles(name, endpoint, fetchListing));
  if (!choice) return null;
  const open = async (name: string): Promise<Source | null> => {
    const file = choice.files.find((file) => file.name === name);
    return file ? httpSource(new URL(file.url), context, file.size) : null;
  };
  return { name, gguf: choice.gguf, folder: { open } };
}
