import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { load } from "weft-llm";
import { expected, fixture, refuses } from "./fixtures.js";

const { prompt, greedy } = expected("llama");
const SHORT = { prompt, max_tokens: greedy.length, temperature: 0, ignore_eos: true };
const LONG = { ...SHORT, max_tokens: 200, stream: true };
const CHAT = { messages: [{ role: "user", content: "héllo 🦀" }], max_tokens: 12, temperature: 0.9, seed: 3 };

for (const device of ["gpu", "cpu"]) {
  describe(`requests on the ${device}`, () => {
    let model;
    before(async () => {
      model = await load(fixture("llama"), { device, kernels: "portable" });
    });
    after(() => model.dispose());

    async function assertGreedy() {
      const { choices, usage } = await model.completions.create(SHORT);
      assert.equal((await model.detokenize(prompt)) + choices[0].text, await model.detokenize([...prompt, ...greedy]));
      assert.deepEqual([choices[0].finish_reason, usage.completion_tokens], ["length", greedy.length]);
    }

    test("a completion is transformers' greedy one", assertGreedy);

    test("text survives tokenizing, whatever it holds", async () => {
      const text = "naïve 🦀\0 你好  end";
      assert.equal(await model.detokenize(await model.tokenize(text)), text);
      assert.deepEqual(await model.tokenize("a\ud83e"), await model.tokenize("a\ufffd"));
      assert.deepEqual(await model.tokenize("a", { addBos: true }), [1, ...(await model.tokenize("a"))]);
    });

    test("a streamed chat adds up to the whole reply", async () => {
      const whole = await model.chat.completions.create(CHAT);
      const chunks = await Array.fromAsync(await model.chat.completions.create({ ...CHAT, stream: true }));
      const choices = chunks.map((chunk) => chunk.choices[0]);
      assert.equal(choices[0].delta.role, "assistant");
      assert.equal(choices.map((choice) => choice.delta.content).join(""), whole.choices[0].message.content);
      assert.equal(choices.at(-1).finish_reason, whole.choices[0].finish_reason);
    });

    test("replies follow a regex, with a log-probability for each token", async () => {
      const response_format = { type: "regex", regex: "[a-z]{3} and [0-9]{2}" };
      const { choices } = await model.chat.completions.create({ ...CHAT, response_format, logprobs: true, n: 2 });
      for (const { message, logprobs } of choices) {
        assert.match(message.content, /^[a-z]{3} and [0-9]{2}$/);
        assert.equal(logprobs.content.map(({ token }) => token).join(""), message.content);
        assert.ok(logprobs.content.every(({ logprob }) => logprob < 0));
      }
    });

    test("the longest chain of rules that is allowed fits the stack", async () => {
      const rules = Array.from({ length: 398 }, (_, i) => `r${i}: ("a" r${i + 1})`);
      const grammar = ["start: r0", ...rules, 'r398: "b"'].join("\n");
      const { choices } = await model.completions.create({
        prompt,
        max_tokens: 1,
        response_format: { type: "grammar", grammar },
      });
      assert.match(choices[0].text, /^a+$/);
    });

    test("overlapping calls give what they give alone", async () => {
      const chat = async () => (await model.chat.completions.create(CHAT)).choices[0].message.content;
      const alone = await chat();
      const [together] = await Promise.all([chat(), assertGreedy(), model.logits(prompt), assertGreedy()]);
      assert.equal(together, alone);
    });

    test("an abort ends that request alone", async () => {
      const controller = new AbortController();
      const stream = await model.completions.create(LONG, { signal: controller.signal });
      await stream.next();
      const [pending, other] = [stream.next(), assertGreedy()];
      controller.abort();
      await Promise.all([refuses(pending, "aborted"), other]);
      await refuses(model.completions.create(SHORT, { signal: controller.signal }), "aborted");
      await assertGreedy();
    });

    test("streams that are left early, or never read, hold nothing up", async () => {
      for (let i = 0; i < 12; i++) {
        for await (const _ of await model.completions.create(LONG)) break;
      }
      const unread = await model.completions.create(LONG);
      await assertGreedy();
      await unread.return();
      assert.deepEqual(await unread.next(), { done: true, value: undefined });
    });

    test("a bad request is refused, and the model goes on", async () => {
      await refuses(model.completions.create({ prompt: Array(300).fill(5) }), "context_overflow", /256/);
      await refuses(model.completions.create({ prompt, temperature: "hot" }), "invalid_input", /temperature/);
      await refuses(model.completions.create({ prompt, top_p: Number.NaN }), "invalid_input", /top_p/);
      await refuses(model.chat.completions.create(), "invalid_input");
      await refuses(model.logits([1, 389]), "invalid_input", /389/);
      await refuses(model.logits([1.5]), "invalid_input", /1\.5/);
      await refuses(model.tokenize(7), "invalid_input", /string/);
      await assertGreedy();
    });

    test("memory is flat over many calls", async () => {
      const bytes = model.memoryBytes;
      for (let i = 0; i < 30; i++) await model.completions.create({ ...SHORT, prompt: [1, 300 + i], max_tokens: 2 });
      assert.ok(bytes > 0 && model.memoryBytes <= bytes, `${bytes} bytes became ${model.memoryBytes}`);
    });
  });
}
