// What takes minutes or another browser. Memory is read from /proc, so these need Linux.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { chromium } from "playwright-core";
import { findProgram, OPTIONS } from "./chromium.js";
import { fixture, ROOT, thorough, WEFT } from "./fixtures.js";
import { sendFile, serve } from "./server.js";

const LAB = "/web/lab/dist/index.html";
const urlOf = (name) => `/build/web-fixtures/${name}`;

/** Runs in Firefox, which Playwright cannot drive, around a frame that holds the lab. */
async function chatInFrame(model) {
  const $ = (selector) => frames[0].document.querySelector(selector);
  const until = async (selector) => {
    while (!$(`${selector}, #alert:not(:empty)`)) await new Promise((resolve) => setTimeout(resolve, 50));
  };
  for (let load = 0; load < 2; load++) {
    $("#source").value = model;
    $("#load-form").requestSubmit();
    await until("#status strong");
  }
  $("#prompt").value = "What is the capital of France?";
  $("#chat-form").requestSubmit();
  await until(".assistant[aria-busy=false]");
  const shown = ["#alert", "#status", "#cached", ".assistant"].map((selector) => $(selector)?.textContent);
  await fetch("/result", { method: "POST", body: JSON.stringify(shown) });
}

describe("at length", thorough, () => {
  const result = Promise.withResolvers();
  let site;
  before(async () => {
    site = await serve(async (request, response) => {
      if (request.url.includes(".")) return sendFile(response, join(ROOT, request.url), request.headers.range);
      if (request.url === "/result") result.resolve(JSON.parse(await text(request)));
      const frame = `<iframe src="${LAB}" width="1000" height="700"></iframe>
        <script>onload = () => (${chatInFrame})("${urlOf("smollm2.gguf")}")</script>`;
      response.writeHead(200, { "Content-Type": "text/html" }).end(request.url === "/framed" ? frame : "");
    });
  });
  after(() => site.close());

  /** With a profile on disk, or the cache would be in memory. */
  async function openPage(t, path) {
    const profile = mkdtempSync(join(tmpdir(), "weft-"));
    const context = await chromium.launchPersistentContext(profile, OPTIONS);
    t.after(() => context.close().then(() => rmSync(profile, { recursive: true })));
    context.setDefaultTimeout(600_000);
    const [page] = context.pages();
    await page.goto(site.url + path);
    const devtools = await context.browser().newBrowserCDPSession();
    const { processInfo } = await devtools.send("SystemInfo.getProcessInfo");
    const megabytesOf = ({ id }, field) =>
      readFileSync(`/proc/${id}/status`, "utf8").match(`${field}:\\s*(\\d+)`)[1] / 977;
    const megabytes = (type, field) =>
      Math.round(
        processInfo.filter((info) => info.type === type).reduce((sum, info) => sum + megabytesOf(info, field), 0),
      );
    return { page, megabytes };
  }

  for (const type of ["q4_0", "q8_0"]) {
    test(`a 3B ${type} model passes through less than 300 MB of the page's memory`, async (t) => {
      const name = `3b.${type}.gguf`;
      if (!existsSync(fixture(name))) {
        execFileSync(WEFT, ["quantize", "--shape", "nanbeige4.2-3b", "--type", type, "-o", fixture(name)]);
      }
      const { page, megabytes } = await openPage(t, "/");
      const idle = megabytes("renderer", "RssAnon");
      for (const from of ["the network", "the cache"]) {
        // All of the process's private memory, which includes the JS and wasm heaps.
        let peak = 0;
        const sampling = setInterval(() => (peak = Math.max(peak, megabytes("renderer", "RssAnon") - idle)), 10);
        const requestsBefore = site.requests.length;
        const notices = await page
          .evaluate(async (url) => {
            const { load } = await import("/web/dist/browser.js");
            const model = await load(url, { device: "gpu", kernels: "portable" });
            return model.dispose().then(() => model.info.notices);
          }, urlOf(name))
          .finally(() => clearInterval(sampling));
        t.diagnostic(`${statSync(fixture(name)).size} bytes from ${from}: ${peak} MB at most`);
        assert.deepEqual([notices, site.requests.length - requestsBefore > 100], [[], from === "the network"]);
        assert.ok(peak < 300);
      }
    });
  }

  test("fifty loads and disposals leave memory flat", async (t) => {
    const { page, megabytes } = await openPage(t, "/");
    const used = [];
    for (let cycle = 1; cycle <= 50; cycle++) {
      await page.evaluate(async (url) => {
        const { load } = await import("/web/dist/browser.js");
        const model = await load(url, { device: "gpu", kernels: "portable" });
        await model.logits([1]);
        await model.dispose();
      }, urlOf("llama.q4_0.gguf"));
      if (cycle % 10 > 0) continue;
      await page.waitForTimeout(1000);
      used.push([megabytes("renderer", "RssAnon"), megabytes("GPU", "RssAnon")]);
    }
    t.diagnostic(`MB of the page's and the GPU's process after every ten: ${used.join("; ")}`);
    // One model that stayed would hold 40 MB.
    for (const process of [0, 1]) assert.ok(used.at(-1)[process] - used[0][process] < 30);
  });

  test("the lab's thread has no task over 50 ms while a model generates", async (t) => {
    const { page } = await openPage(t, LAB);
    await page.getByLabel("Hub name or URL").fill(urlOf("smollm2.gguf"));
    await page.keyboard.press("Enter");
    await page.locator("#status strong").waitFor();
    await page.getByLabel("Message").fill("List five fruits.");
    const browser = page.context().browser();
    await browser.startTracing(page, { categories: ["toplevel"] });
    await page.keyboard.press("Enter");
    await page.waitForFunction(() => document.querySelector(".assistant[aria-busy=false]"), null, { polling: 500 });
    const { traceEvents } = JSON.parse(await browser.stopTracing());
    const threads = traceEvents.filter(({ args }) => args?.name === "CrRendererMain").map(({ tid }) => tid);
    const tasks = traceEvents.filter(
      ({ tid, name, tdur }) => threads.includes(tid) && name.includes("RunTask") && tdur,
    );
    const longest = (field) => Math.max(...tasks.map((task) => task[field])) / 1000;
    t.diagnostic(
      `the longest of ${tasks.length} tasks: ${longest("tdur")} ms of CPU, ${longest("dur")} ms by the clock`,
    );
    assert.ok(tasks.length > 50 && longest("tdur") < 50);
  });

  const firefox = findProgram("firefox", "firefox-esr");
  test("Firefox caches a model and chats in the lab", {
    skip: !firefox && "there is no Firefox on PATH",
  }, async (t) => {
    const profile = mkdtempSync(join(tmpdir(), "weft-"));
    const process = spawn(firefox, ["--headless", "--profile", profile, `${site.url}/framed`], { stdio: "ignore" });
    t.after(async () => {
      process.kill();
      await once(process, "exit");
      rmSync(profile, { recursive: true, maxRetries: 5 });
    });
    const [alert, status, cached, reply] = await result.promise;
    t.diagnostic(JSON.stringify({ status, reply }));
    assert.equal(alert, "");
    assert.match(cached, /smollm2\.gguf/);
    assert.match(reply, /Paris/);
  });
});
