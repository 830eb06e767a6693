// Carries out the commands of `weft validate`. An adapter's module exports `open(command, gpu)`, which gives `info`,
// `logits({ tokens, from, step })` and `close()`.
const show = (text) => document.getElementById("status").replaceChildren(text);
// Chromium uploads a Blob many times faster than a typed array.
const post = (kind, body = "") => fetch(kind, { method: "POST", body: new Blob([body]) });

let engine;
let answered = 0;

/** A browser that has just started answers null while it falls back from a GPU that it cannot use. */
async function findAdapter() {
  for (let tries = 1; ; tries++) {
    const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
    if (adapter || tries === 10) return adapter;
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

async function carryOut(command) {
  if (!command.open) {
    show(`Running on ${engine.info.device}: ${answered++} requests answered.`);
    return engine.logits(command);
  }
  show("Loading a model.");
  await engine?.close();
  engine = undefined;
  const adapter = await findAdapter();
  if (!adapter) throw new Error("there is no WebGPU adapter");
  engine = await (await import(`./${command.open}.js`)).open(command, adapter.info);
  const browser = navigator.userAgent.match(/(Firefox|Chrome|Safari)\/\d+/)?.[0].replace("/", " ") ?? "a browser";
  const notices = [...engine.info.notices];
  if (adapter.info.isFallbackAdapter) notices.push("the browser offers only a software GPU, which is slow");
  return JSON.stringify({ ...engine.info, notices, device: `${engine.info.device}, in ${browser}` });
}

async function serve() {
  for (;;) {
    const response = await fetch("command");
    if (!response.ok) return;
    if (response.status === 204) continue;
    await carryOut(await response.json()).then(
      (result) => post("result", result),
      (error) => post(error?.kind === "unsupported" ? "unsupported" : "error", error?.message ?? String(error)),
    );
  }
}

await post("alive");
const heartbeat = setInterval(() => post("alive"), 5000);
addEventListener("pagehide", () => navigator.sendBeacon("error", "the page was closed"));
// An engine's worker can fail without rejecting anything that is awaited.
addEventListener("error", (event) => post("error", event.message));
await serve().catch((error) => post("error", String(error)).catch(() => {}));
clearInterval(heartbeat);
await engine?.close();
show("The command has ended; see the terminal. You can close this page.");
