// Times one engine by the wall clock, the same way for all. An engine's module exports `open(files, job)`, which gives
// `generate(prompt, count)` and perhaps `inspect(report)`.
import { hideFeatures, report, reportUntilDone } from "./report.js";

const job = await (await fetch("/job.json")).json();

async function download(name) {
  const url = `/model/${name}`;
  return job.source === "blob" ? new File([await (await fetch(url)).blob()], name) : url;
}

/** No two prompts in a row start alike, so no engine can reuse a prefix. */
let promptsMade = 0;
function nextPrompt(length) {
  promptsMade++;
  return Array.from({ length }, (_, i) => 259 + ((promptsMade + 7 * i) % 241));
}

async function secondsToGenerate(engine, promptLength, count) {
  const prompt = nextPrompt(promptLength);
  const start = performance.now();
  await engine.generate(prompt, count);
  return (performance.now() - start) / 1000;
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[sorted.length >> 1] + sorted[(sorted.length - 1) >> 1]) / 2;
}

/** Decoding is what a long reply takes beyond a one-token reply, which holds however an engine batches its tokens. */
async function time(engine, promptLength) {
  await secondsToGenerate(engine, promptLength, 1 + job.generate);
  const [short, long] = [[], []];
  const enoughAt = performance.now() + 1500;
  const wantsMore = () => (job.runs ? long.length < job.runs : long.length < 3 || performance.now() < enoughAt);
  while (wantsMore()) {
    short.push(await secondsToGenerate(engine, promptLength, 1));
    long.push(await secondsToGenerate(engine, promptLength, 1 + job.generate));
  }
  return {
    prompt_tokens: promptLength,
    generated_tokens: job.generate,
    runs: long.length,
    prefill_tokens_per_s: promptLength / median(short),
    decode_tokens_per_s: job.generate / (median(long) - median(short)),
  };
}

async function measure() {
  hideFeatures(job.hide);
  const files = await Promise.all(job.files.map(download));
  if (job.source === "cache" && !sessionStorage.filled) {
    // An earlier visit, which leaves the GPU untouched.
    await (await import(`./${job.engine}.js`)).fillCache(files);
    sessionStorage.filled = true;
    location.reload();
    await new Promise(() => {});
  }
  const start = performance.now();
  const engine = await (await import(`./${job.engine}.js`)).open(files, job);
  const loadSeconds = (performance.now() - start) / 1000;
  const firstReplySeconds = await secondsToGenerate(engine, job.prompt[0], 1);
  await report("load_s", loadSeconds);
  await report("first_token_s", loadSeconds + firstReplySeconds);
  for (const length of job.prompt) await report("timing", await time(engine, length));
  await engine.inspect?.(report);
}

await reportUntilDone(measure);
