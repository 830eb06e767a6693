// One model's worker. The far side is worker_runner.ts.
import { browserPlatform } from "./browser_platform.js";
import { asWeftError } from "./errors.js";
import { loadHere } from "./load.js";
import type { Chunks, Runner } from "./runner.js";
import type { Progress } from "./types.js";
import type { FromWorker, Question, ToWorker } from "./worker_protocol.js";

const wasm = Promise.withResolvers<WebAssembly.Module>();
const closing = new AbortController();
const requests = new Map<number, Chunks>();
let loading: Promise<Runner>;
let runner: Runner;

const post = (message: FromWorker, transfer: Transferable[] = []): void => postMessage(message, { transfer });

function reply(id: number, value: unknown): void {
  const transfer = ArrayBuffer.isView(value) ? [value.buffer] : [];
  post({ type: "value", id, value, memoryBytes: runner?.memoryBytes ?? 0 }, transfer);
}

function release(id: number): void {
  requests.get(id)?.release();
  requests.delete(id);
}

/** Sends chunks as they come, so that the GPU never waits for a busy page. */
async function stream(id: number, chunks: Chunks): Promise<void> {
  requests.set(id, chunks);
  reply(id, undefined);
  try {
    while (requests.has(id)) {
      const chunk = await chunks.next();
      reply(id, chunk);
      if (!chunk) break;
    }
  } finally {
    release(id);
  }
}

async function answer(id: number, question: Question): Promise<void> {
  switch (question.type) {
    case "load": {
      const { source, settings, baseUrl } = question;
      const onProgress = (progress: Progress): void => post({ type: "progress", progress });
      const request = { source, settings, wasm: wasm.promise, signal: closing.signal, onProgress };
      loading = loadHere(browserPlatform(baseUrl), request);
      runner = await loading;
      return reply(id, runner.info);
    }
    case "call":
      return reply(id, await Reflect.apply(runner.call, runner, [question.name, ...question.parameters]));
    case "complete":
      return stream(id, await runner.complete(question.isChat, question.request));
    case "close":
      closing.abort();
      await (await loading).close();
      return reply(id, undefined);
  }
}

addEventListener("message", ({ data }: MessageEvent<ToWorker>) => {
  if (data.type === "wasm") return wasm.resolve(data.module);
  if (data.type === "release") return release(data.id);
  answer(data.id, data).catch((error) => {
    const { kind, message } = asWeftError(error, "internal", "unexpected error");
    post({ type: "error", id: data.id, kind, message });
  });
});
post({ type: "started" });
