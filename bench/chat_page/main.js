// Sends bench/server.py's chat requests to the npm package one by one, and reports each reply with its time.
import { load } from "/engine/browser.js";

const report = (name, value) =>
  fetch(`/${name}`, { method: "POST", body: JSON.stringify(value), headers: { "Content-Type": "application/json" } });

try {
  const { files } = await (await fetch("/job.json")).json();
  const model = await load(`/model/${files[0]}`, { device: "gpu" });
  const timed = [];
  for (const request of await (await fetch(`/model/${files[1]}`)).json()) {
    const start = performance.now();
    const reply = await model.chat.completions.create(request);
    timed.push([(performance.now() - start) / 1000, reply]);
  }
  await report("device", model.info.description);
  await report("timed", timed);
} catch (error) {
  await report("error", String(error?.stack ?? error));
}
await report("done", true);
