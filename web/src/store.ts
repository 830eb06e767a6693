/** The part of FileSystemSyncAccessHandle that the cache uses. */
export interface StoredFile {
  read(target: Uint8Array, position: { at: number }): number;
  write(bytes: Uint8Array, position: { at: number }): number;
  getSize(): number;
  truncate(size: number): void;
  flush(): void;
  close(): void;
}

/** Where downloads are kept: a folder for each model. Writing makes the folder, and removing what is absent is fine. */
export interface Store {
  folders(): Promise<string[]>;
  readText(folder: string, name: string): Promise<string>;
  /** Replaces the whole file or none of it. */
  writeText(folder: string, name: string, text: string): Promise<void>;
  open(folder: string, name: string): Promise<StoredFile>;
  /** One file, or with no name the folder. */
  remove(folder: string, name?: string): Promise<void>;
  /** Keeps other tabs or processes out until the result is called, or this one dies. */
  lock(folder: string, waiting?: { signal: AbortSignal; onWait(): void }): Promise<() => Promise<void>>;
}
