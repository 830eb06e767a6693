export type ErrorKind =
  | "invalid_input"
  | "corrupt_file"
  | "unsupported"
  | "context_overflow"
  | "out_of_memory"
  | "device"
  | "numeric"
  | "io"
  | "aborted"
  | "internal";

/** The one error Weft throws. Its message is a single line that names the cause. */
export class WeftError extends Error {
  override readonly name = "WeftError";
  readonly kind: ErrorKind;

  constructor(kind: ErrorKind, message: string, options?: ErrorOptions) {
    super(message.trim().replace(/\s*\n\s*/g, " "), options);
    this.kind = kind;
  }
}

/** Gives a foreign error a kind, and says what was being done. */
export function asWeftError(error: unknown, kind: ErrorKind, doing: string): WeftError {
  if (error instanceof WeftError) return error;
  return new WeftError(kind, `${doing}: ${error instanceof Error ? error.message : error}`, { cause: error });
}

export function abortError(signal: AbortSignal): WeftError {
  return new WeftError("aborted", "the operation was aborted", { cause: signal.reason });
}

export function disposedError(): WeftError {
  return new WeftError("aborted", "the model was disposed");
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw abortError(signal);
}

/** Marks a promise whose failure matters only if it is awaited later. */
export function deferred<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
