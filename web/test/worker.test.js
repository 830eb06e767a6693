// The package in Chromium, where it runs in a worker and caches in OPFS.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { CHUNK_BYTES } from "../dist/source.js";
import { launch, skip } from "./chromium.js";
import { assertClose, expected, ROOT } from "./fixtures.js";
import { mockHub, padded } from "./mock_hub.js";
import { sendFile, serve } from "./server.js";

const { tokens, logits, prompt } = expected("llama.q4_0.gguf");

describe("in a browser's worker", { skip }, () => {
  let site, cdn, hub, browser;
  before(async () => {
    const handle = (request, response) => {
      const policy = request.url === "/strict" ? { "Content-Security-Policy": "worker-src 'none'" } : {};
      response.setHeader("Access-Control-Allow-Origin", "*");
      if (request.url.includes(".")) sendFile(response, join(ROOT, request.url), request.headers.range);
      else response.writeHead(200, { "Content-Type": "text/html", ...policy }).end();
    };
    const files = { "m.gguf": padded(10 * CHUNK_BYTES) };
    [site, cdn, hub, browser] = await Promise.all([serve(handle), serve(handle), mockHub(files), launch()]);
  });
  after(() => Promise.all([browser, site, cdn, hub].map((thing) => thing?.close())));

  async function openTab(context, { path = "/", from = site } = {}) {
    const page = await context.newPage();
    await page.goto(site.url + path);
    const define = async ([module, endpoint, prompt]) => {
      globalThis.weft = await import(module);
      globalThis.TINY = "/build/web-fixtures/llama.q4_0.gguf";
      globalThis.LONG = { prompt, max_tokens: 240, temperature: 0, ignore_eos: true };
      globalThis.CPU = { device: "cpu", kernels: "portable", hub: { endpoint } };
      globalThis.failure = (promise) => promise.then(String, (error) => error instanceof weft.WeftError && error.kind);
    };
    await page.evaluate(define, [`${from.url}/web/dist/browser.js`, hub.url, prompt]);
    return page;
  }

  async function newProfile(t) {
    const context = await browser.newContext();
    t.after(() => context.close());
    return context;
  }

  /** Loads on the CPU and checks the logits. */
  async function check(page, source = "owner/repo") {
    const { values, ...rest } = await page.evaluate(
      async ([source, tokens]) => {
        const stages = new Set();
        const model = await weft.load(source ?? TINY, { ...CPU, onProgress: ({ stage }) => stages.add(stage) });
        const values = await model.logits(tokens).finally(() => model.dispose());
        return { values, notices: model.info.notices, stages: [...stages] };
      },
      [source, tokens],
    );
    assertClose(values, logits, 2e-3);
    return rest;
  }

  for (const device of ["gpu", "cpu"]) {
    test(`requests on the ${device} match the page's own thread, and abort, fail and end alone`, async (t) => {
      const page = await openTab(await newProfile(t));
      const result = await page.evaluate(async (device) => {
        const options = { device, kernels: "portable", cache: false };
        const bytes = await (await fetch(TINY)).arrayBuffer();
        const [model, here] = [await weft.load(bytes, options), await weft.load(bytes, { ...CPU, worker: false })];
        const short = { ...LONG, max_tokens: 6 };
        const controller = new AbortController();
        const aborted = failure(model.completions.create(LONG, { signal: controller.signal }));
        for await (const _ of await model.completions.create({ ...LONG, stream: true })) break;
        controller.abort();
        const chunks = await Array.fromAsync(await model.completions.create({ ...short, stream: true }));
        const unfinished = await model.completions.create({ ...LONG, stream: true });
        return {
          texts: [
            chunks.map((chunk) => chunk.choices[0].text).join(""),
            (await here.completions.create(short)).choices[0].text,
          ],
          text: await model.detokenize(await model.tokenize("naïve 🦀")),
          hasMemory: model.memoryBytes > 0,
          failures: [
            await aborted,
            await failure(model.completions.create({ prompt: Array(300).fill(5), stream: true })),
            await failure(model.logits([389])),
            await failure(Promise.all([model.dispose(), here.dispose()]).then(() => unfinished.next())),
            await failure(model.tokenize("a")),
            await failure(weft.load(new Blob(["<html>"]), options)),
          ],
        };
      }, device);
      assert.ok(result.texts[0].length >= 6 && result.hasMemory);
      assert.deepEqual([result.texts[0], result.text], [result.texts[1], "naïve 🦀"]);
      const kinds = ["aborted", "context_overflow", "invalid_input", "aborted", "aborted", "corrupt_file"];
      assert.deepEqual(result.failures, kinds);
      await Promise.all(page.workers().map((worker) => worker.waitForEvent("close")));
    });
  }

  test("the worker starts from a CDN, and where it is forbidden the page's thread serves", async (t) => {
    const context = await newProfile(t);
    assert.deepEqual((await check(await openTab(context, { from: cdn }), null)).notices, []);
    const { notices } = await check(await openTab(context, { path: "/strict" }), null);
    assert.match(notices.join(), /not cached.*page's thread/);
  });

  test("two tabs share one download, which then loads offline and can be cleared", async (t) => {
    const context = await newProfile(t);
    const tabs = [await openTab(context), await openTab(context)];
    const { length } = hub.files["m.gguf"];
    hub.sentBytes = 0;
    const results = await Promise.all(tabs.map((tab) => check(tab)));
    assert.deepEqual([hub.sentBytes, results.flatMap(({ notices }) => notices)], [length, []]);
    assert.equal(results.filter(({ stages }) => stages[0] === "wait").length, 1);
    hub.offline = true;
    await check(tabs[0]).finally(() => Object.assign(hub, { offline: false }));
    const listed = await tabs[1].evaluate(() => weft.listCache());
    assert.deepEqual(listed, [{ name: "owner/repo", complete: true, storedBytes: length, totalBytes: length }]);
    assert.deepEqual(await tabs[1].evaluate(() => weft.clearCache().then(weft.listCache)), []);
  });

  test("a download resumes after its tab was closed", async (t) => {
    const context = await newProfile(t);
    const [first, second] = [await openTab(context), await openTab(context)];
    const { alter } = hub;
    hub.alter = (bytes, offset) => (offset < 9 * CHUNK_BYTES ? bytes : new Promise(() => {}));
    await first.evaluate(() => void weft.load("owner/repo", CPU));
    while (!(await second.evaluate(async () => (await weft.listCache())[0]?.storedBytes)))
      await second.waitForTimeout(50);
    await first.close();
    Object.assign(hub, { alter, sentBytes: 0 });
    assert.deepEqual((await check(second)).notices, []);
    assert.equal(hub.sentBytes, hub.files["m.gguf"].length - 7 * CHUNK_BYTES);
  });

  test("with a full quota the model still loads, says so, and leaves nothing behind", async (t) => {
    const context = await newProfile(t);
    const page = await openTab(context);
    const devtools = await context.newCDPSession(page);
    await devtools.send("Storage.overrideQuotaForOrigin", { origin: site.url, quotaSize: 100_000 });
    assert.deepEqual((await check(page)).notices, ["the model was not cached: storage is full"]);
    assert.deepEqual(await page.evaluate(() => weft.listCache()), []);
  });
});
