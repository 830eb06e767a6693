// The examples, each in an empty folder with the package installed as a user would get it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { build, createServer } from "vite";
import { load } from "weft-llm";
import { launch, skip } from "./chromium.js";
import { fixture, ROOT, thorough } from "./fixtures.js";
import { sendFile, serve } from "./server.js";

const MODEL = fixture("llama.q4_0.gguf");
const run = async (cwd, program, ...words) =>
  (await promisify(execFile)(program, words, { cwd, maxBuffer: 1e8 })).stdout;

async function wantedReply() {
  const model = await load(MODEL, { device: "cpu" });
  const messages = [{ role: "user", content: "Why is the sky blue?" }];
  const { choices } = await model.chat.completions.create({ messages, temperature: 0, max_tokens: 64 });
  await model.dispose();
  assert.ok(choices[0].message.content.length > 20);
  return choices[0].message.content;
}

const ORIGINS = {
  "the packed tarball": async (folder) => (await run(folder, "npm", "pack", "--silent", join(ROOT, "web"))).trim(),
  "a git URL": async () => `git+${pathToFileURL(ROOT)}#${(await run(ROOT, "git", "rev-parse", "HEAD")).trim()}`,
};

for (const [origin, specifier] of Object.entries(ORIGINS)) {
  describe(`installed from ${origin}`, { skip: origin === "a git URL" && thorough.skip }, () => {
    let folder, wanted, browser;
    before(async () => {
      folder = mkdtempSync(join(tmpdir(), "weft-"));
      writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
      await run(folder, "npm", "install", "--no-audit", "--omit=optional", await specifier(folder));
      cpSync(join(ROOT, "examples/node/main.js"), join(folder, "node.js"));
      for (const name of ["index.html", "main.js"]) cpSync(join(ROOT, "examples/browser", name), join(folder, name));
      cpSync(MODEL, join(folder, "public/tiny.gguf"));
      wanted = await wantedReply();
      browser = skip ? undefined : await launch();
    });
    after(async () => {
      await browser?.close();
      rmSync(folder, { recursive: true });
    });

    async function assertGenerates(url) {
      const page = await browser.newPage();
      const worker = page.waitForEvent("worker");
      const warnings = [];
      page.on("console", (message) => message.text().startsWith("weft:") && warnings.push(message.text()));
      await page.goto(url);
      assert.equal(await page.locator("[aria-busy=false]").textContent(), wanted);
      assert.deepEqual(
        warnings.filter((warning) => !warning.includes("using the CPU")),
        [],
      );
      await worker;
      await page.close();
    }

    async function serveFolder(t, path) {
      const server = await serve(({ url, headers }, response) =>
        sendFile(response, join(path, url.split("?")[0]), headers.range),
      );
      t.after(server.close);
      return server.url;
    }

    test("it generates in Node", async () => {
      assert.equal(await run(folder, process.execPath, "node.js", MODEL), `${wanted}\n`);
    });

    test("it generates in a Vite production build", { skip }, async (t) => {
      await build({ root: folder, logLevel: "warn" });
      await assertGenerates(`${await serveFolder(t, join(folder, "dist"))}/index.html?model=/tiny.gguf`);
    });

    test("it generates under Vite's development server", { skip }, async (t) => {
      const server = await (await createServer({ root: folder, logLevel: "warn", server: { port: 0 } })).listen();
      t.after(() => server.close());
      await assertGenerates(`${server.resolvedUrls.local[0]}?model=/tiny.gguf`);
    });

    test("it generates from a plain script tag", { skip }, async (t) => {
      await assertGenerates(`${await serveFolder(t, folder)}/index.html?model=/public/tiny.gguf`);
    });
  });
}

test("the package has no dependency but Dawn, and its wasm is under 2.5 MB compressed", () => {
  const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(ROOT, "web/package.json")));
  assert.deepEqual([dependencies, Object.keys(optionalDependencies)], [undefined, ["webgpu"]]);
  const { length } = gzipSync(readFileSync(join(ROOT, "web/dist/weft.wasm")));
  assert.ok(length < 2.5e6, `${length} bytes`);
});

test("the repository's root describes the same package", () => {
  const [root, web] = [".", "web"].map((folder) => JSON.parse(readFileSync(join(ROOT, folder, "package.json"))));
  const shared = ({ scripts, devDependencies, ...rest }) => rest;
  assert.deepEqual(shared(root), shared(web));
});
