// npm install && node main.js [MODEL] [QUESTION]
import { load } from "weft-llm";

const [source = "HuggingFaceTB/SmolLM2-135M-Instruct", content = "Why is the sky blue?"] = process.argv.slice(2);

const model = await load(source);
const request = { messages: [{ role: "user", content }], temperature: 0, max_tokens: 64, stream: true };
for await (const chunk of await model.chat.completions.create(request)) {
  process.stdout.write(chunk.choices[0].delta.content ?? "");
}
process.stdout.write("\n");
await model.dispose();
