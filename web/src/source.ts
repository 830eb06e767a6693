import { asWeftError, deferred } from "./errors.js";

/** ByteSource of src/base/byte_source.h. */
export interface Source {
  readonly size: number;
  /** The range's bytes, in one or more pieces. */
  read(offset: number, length: number): Promise<Uint8Array[]>;
}

/** Folder of src/files/folder.h. */
export interface Folder {
  /** Null if there is no such file. */
  open(name: string): Promise<Source | null>;
}

type ReadRange = (offset: number, length: number) => Promise<Uint8Array>;

export const CHUNK_BYTES = 4 << 20;
/** Browsers open six connections to an HTTP/1.1 host. */
const CHUNKS_AHEAD = 6;
const MAX_HELD_CHUNKS = 48;

export function bytesSource(bytes: Uint8Array): Source {
  return { size: bytes.length, read: async (offset, length) => [bytes.subarray(offset, offset + length)] };
}

export function blobSource(blob: Blob): Source {
  const readRange: ReadRange = async (offset, length) =>
    new Uint8Array(await blob.slice(offset, offset + length).arrayBuffer());
  return new ChunkedSource(blob instanceof File ? blob.name : "the model", blob.size, readRange);
}

/**
 * Fetches whole chunks, several ahead of the reader. Weights are read once each in roughly the file's order, so a chunk
 * is dropped when all of it has been delivered, and one that was jumped over waits for its turn.
 */
export class ChunkedSource implements Source {
  readonly size: number;
  readonly #name: string;
  readonly #readRange: ReadRange;
  /** The least recently used comes first. */
  readonly #held = new Map<number, { bytes: Promise<Uint8Array>; delivered: number }>();
  readonly #fetchedBefore = new Set<number>();

  constructor(name: string, size: number, readRange: ReadRange) {
    this.#name = name;
    this.size = size;
    this.#readRange = readRange;
  }

  read(offset: number, length: number): Promise<Uint8Array[]> {
    const end = offset + length;
    const pieces: Promise<Uint8Array>[] = [];
    let index = Math.floor(offset / CHUNK_BYTES);
    const rereading = this.#fetchedBefore.has(index) && !this.#held.has(index);
    for (; index * CHUNK_BYTES < end; index++) {
      const start = index * CHUNK_BYTES;
      pieces.push(this.#deliver(index, Math.max(offset - start, 0), Math.min(end - start, CHUNK_BYTES)));
    }
    // Reading only a header, as of each shard in turn, is no reason to fetch weights.
    const ahead = end < CHUNK_BYTES ? 0 : CHUNKS_AHEAD;
    for (let next = index; next < index + ahead && next * CHUNK_BYTES < this.size; next++) {
      if (rereading || !this.#fetchedBefore.has(next)) this.#hold(next);
    }
    return Promise.all(pieces);
  }

  async #deliver(index: number, begin: number, end: number): Promise<Uint8Array> {
    const chunk = this.#hold(index);
    chunk.delivered += end - begin;
    if (chunk.delivered >= this.#chunkLength(index)) this.#held.delete(index);
    try {
      return (await chunk.bytes).subarray(begin, end);
    } catch (error) {
      throw asWeftError(error, "io", `cannot read ${this.#name}`);
    }
  }

  #hold(index: number): { bytes: Promise<Uint8Array>; delivered: number } {
    const chunk = this.#held.get(index) ?? {
      bytes: deferred(this.#readRange(index * CHUNK_BYTES, this.#chunkLength(index))),
      delivered: 0,
    };
    this.#fetchedBefore.add(index);
    this.#held.delete(index);
    this.#held.set(index, chunk);
    if (this.#held.size > MAX_HELD_CHUNKS) this.#held.delete(this.#held.keys().next().value as number);
    return chunk;
  }

  #chunkLength(index: number): number {
    return Math.min(CHUNK_BYTES, this.size - index * CHUNK_BYTES);
  }
}
