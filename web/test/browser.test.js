import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { launch, skip } from "./chromium.js";
import { assertClose, expected, ROOT } from "./fixtures.js";
import { sendFile, serve } from "./server.js";

let server, browser, page;
before(async () => {
  if (skip) return;
  server = await serve((request, response) => {
    if (request.url === "/") response.writeHead(200, { "Content-Type": "text/html" }).end();
    else sendFile(response, join(ROOT, request.url), request.headers.range);
  });
  browser = await launch();
  page = await browser.newPage();
  await page.goto(server.url);
  await page.evaluate(async () => {
    globalThis.load = (await import("/web/dist/browser.js")).load;
    globalThis.url = (name) => `/build/web-fixtures/${name}`;
    globalThis.blob = async (name) => (await fetch(url(name))).blob();
  });
});
after(async () => {
  await browser?.close();
  server?.close();
});

for (const kernels of ["portable", "fast"]) {
  test(`a checkpoint's logits match transformers on the ${kernels} tier`, { skip }, async () => {
    const { tokens, logits } = expected("llama");
    const compute = async ({ tokens, kernels }) => {
      const model = await load(url("llama/"), { device: "gpu", kernels });
      return model.logits(tokens).finally(() => model.dispose());
    };
    assertClose(await page.evaluate(compute, { tokens, kernels }), logits, 2e-3);
  });
}

test("the onnx Attention suite passes on buffers and on typed arrays", { skip }, async () => {
  const results = await page.evaluate(async () => {
    const { attention } = await import("/web/dist/attention/browser.js");
    const { loadCases, requestDevice, runCases } = await import("/web/test/attention_cases.js");
    const suite = await loadCases(async (extension) => (await blob(`attention-suite${extension}`)).arrayBuffer());
    const device = await requestDevice(navigator.gpu);
    return [await runCases(attention, suite, { device }), await runCases(attention, suite, { device: "auto" })];
  });
  for (const { passed, failures } of results) assert.deepEqual([passed >= 93, failures], [true, []]);
});

test("4-bit SmolLM2 answers a question", { skip, timeout: 300_000 }, async () => {
  const answer = await page.evaluate(async () => {
    const collecting = setInterval(globalThis.gc, 50); // must not lose a read in flight
    const model = await load(await blob("smollm2.gguf"), { device: "gpu", worker: false });
    clearInterval(collecting);
    const messages = [
      { role: "system", content: "Be brief." },
      { role: "user", content: "What is the capital of France?" },
    ];
    const chunks = await model.chat.completions.create({ messages, max_tokens: 8, temperature: 0, stream: true });
    const text = (await Array.fromAsync(chunks, (chunk) => chunk.choices[0].delta.content)).join("");
    await model.dispose();
    return text;
  });
  assert.match(answer, /Paris/);
});

test("wllama continues a Nanbeige GGUF with the same greedy tokens", { skip }, async () => {
  const [ours, theirs] = await page.evaluate(async () => {
    // In f32, because with 4-bit weights llama.cpp rounds activations, which flips a random model's near ties.
    const file = await blob("nanbeige.f32.gguf");
    const request = { prompt: "A quick brown fox", max_tokens: 12, temperature: 0, ignore_eos: true };
    const model = await load(file, { device: "gpu", kernels: "portable" });
    const folder = "/web/node_modules/@wllama/wllama/esm";
    const { Wllama } = await import(`${folder}/index.js`);
    const wllama = new Wllama({ default: `${folder}/wasm/wllama.wasm` }, { suppressNativeLog: true });
    await wllama.loadModel([file], { n_ctx: 256, n_gpu_layers: 0 });
    const replies = [await model.completions.create(request), await wllama.createCompletion(request)];
    await Promise.all([model.dispose(), wllama.exit()]);
    return replies.map(({ choices, usage }) => [choices[0].text, usage.prompt_tokens, usage.completion_tokens]);
  });
  assert.deepEqual(ours, theirs);
  assert.ok(ours[0].length >= 12, ours[0]);
});
