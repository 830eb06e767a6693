import type { FileRecord } from "./cache_index.js";
import type { Core, Digest } from "./core.js";
import { throwIfAborted, WeftError } from "./errors.js";
import { nextTask } from "./next_task.js";
import { CHUNK_BYTES, type Piece, type Source } from "./source.js";
import type { StoredFile } from "./store.js";

/** At most this much is downloaded again after a tab is closed. */
const CHECKPOINT_BYTES = 32 << 20;
const SHA256_DIGITS = 64;

export interface Download {
  source: Source<Uint8Array>;
  /** The hub's: SHA-256, or for a small file git's SHA-1. */
  digest?: string;
}

/** What a file needs of the model's cache. */
export interface Keeper {
  core: Core;
  signal: AbortSignal;
  /** False once the store has failed, as when it is full. */
  readonly storing: boolean;
  stopStoring(cause: unknown): void;
  saveIndex(): Promise<void>;
  /** The load is waiting for bytes that it does not need yet. */
  onCatchUp(): void;
}

export async function hexDigest(algorithm: string, parts: BlobPart[]): Promise<string> {
  const hash = await crypto.subtle.digest(algorithm, await new Blob(parts).arrayBuffer());
  return Array.from(new Uint8Array(hash), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * A file in the store, which grows from its start as far as it is read. Filling it in order lets it be hashed on the
 * way, and lets one number say where to resume.
 */
export class CachedFile implements Source {
  readonly size: number;
  readonly #file: StoredFile;
  readonly #record: FileRecord;
  readonly #keeper: Keeper;
  readonly #download: Download | undefined;
  #hash: Digest | undefined;
  #hashed = 0;
  #filling: Promise<void> = Promise.resolve();
  #readSincePause = 0;

  constructor(file: StoredFile, record: FileRecord, keeper: Keeper, download?: Download) {
    this.size = record.size;
    this.#file = file;
    this.#record = record;
    this.#keeper = keeper;
    this.#download = download;
    if (download?.digest?.length === SHA256_DIGITS) this.#hash = keeper.core.enter((exports) => new exports.Digest());
  }

  async read(offset: number, length: number): Promise<Piece[]> {
    await this.#fillTo(offset + length);
    if (this.#download && offset + length > this.#record.stored) return this.#download.source.read(offset, length);
    // These reads never wait, and the GPU's replies and an abort need a turn too.
    this.#readSincePause += length;
    if (this.#readSincePause >= CHUNK_BYTES) {
      this.#readSincePause = 0;
      await nextTask();
    }
    return [(target) => this.#readStored(target, offset)];
  }

  /** Downloads what the model did not read, and checks the whole. */
  async verify(): Promise<void> {
    await this.#fillTo(this.size);
    const wanted = this.#download?.digest;
    if (!this.#download || !this.#keeper.storing) return;
    if (wanted && wanted !== (await this.#digest())) {
      throw new WeftError("corrupt_file", `${this.#record.name} does not match the hub's digest; load it again`);
    }
    this.#file.flush();
    this.#record.verified = true;
  }

  #readStored(target: Uint8Array, at: number): number {
    try {
      return this.#file.read(target, { at });
    } catch {
      return 0; // called from wasm, which reports the shortfall
    }
  }

  #fillTo(end: number): Promise<void> | undefined {
    const source = this.#download?.source;
    if (!source || end <= this.#record.stored) return;
    this.#filling = this.#filling.then(async () => {
      const isFar = end - this.#record.stored > 2 * CHUNK_BYTES;
      await this.#hashResumed();
      while (this.#keeper.storing && this.#record.stored < end) {
        const { stored } = this.#record;
        const pieces = await source.read(stored, Math.min(CHUNK_BYTES - (stored % CHUNK_BYTES), this.size - stored));
        throwIfAborted(this.#keeper.signal);
        await this.#append(pieces);
        if (isFar) this.#keeper.onCatchUp();
      }
    });
    return this.#filling;
  }

  async #append(pieces: Uint8Array[]): Promise<void> {
    try {
      for (const bytes of pieces) {
        if (this.#file.write(bytes, { at: this.#record.stored }) !== bytes.length) throw new Error("storage is full");
        this.#record.stored += bytes.length;
        this.#addToHash(bytes);
      }
      if (this.#record.stored % CHECKPOINT_BYTES !== 0) return;
      this.#file.flush();
      await this.#keeper.saveIndex();
    } catch (error) {
      this.#keeper.stopStoring(error);
    }
  }

  #addToHash(bytes: Uint8Array): void {
    this.#keeper.core.enter(() => this.#hash?.add(bytes));
    this.#hashed += bytes.length;
  }

  /** Hashes what an earlier load had stored. */
  async #hashResumed(): Promise<void> {
    if (!this.#hash || this.#hashed === this.#record.stored) return;
    const buffer = new Uint8Array(CHUNK_BYTES);
    while (this.#hashed < this.#record.stored) {
      const bytes = buffer.subarray(0, Math.min(CHUNK_BYTES, this.#record.stored - this.#hashed));
      this.#file.read(bytes, { at: this.#hashed });
      this.#addToHash(bytes);
      await nextTask();
    }
  }

  async #digest(): Promise<string | undefined> {
    await this.#hashResumed();
    if (this.#hash) return this.#keeper.core.enter(() => this.#hash?.hex());
    const bytes = new Uint8Array(this.size);
    this.#file.read(bytes, { at: 0 });
    return hexDigest("SHA-1", [`blob ${this.size}\0`, bytes]);
  }
}
