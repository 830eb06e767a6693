// npm install && npm run dev. Add ?model=... to the address for another model.
import { load } from "weft-llm";

const source = new URLSearchParams(location.search).get("model") ?? "HuggingFaceTB/SmolLM2-135M-Instruct";
const [progress, reply] = [document.querySelector("progress"), document.querySelector("#reply")];

try {
  const model = await load(source, {
    onProgress: ({ loadedBytes, totalBytes }) => Object.assign(progress, { max: totalBytes, value: loadedBytes }),
  });
  const messages = [{ role: "user", content: "Why is the sky blue?" }];
  for await (const chunk of await model.chat.completions.create({
    messages,
    temperature: 0,
    max_tokens: 64,
    stream: true,
  })) {
    reply.append(chunk.choices[0].delta.content ?? "");
  }
  await model.dispose();
} catch (error) {
  reply.append(`Failed: ${error.message}`);
}
reply.ariaBusy = "false";
