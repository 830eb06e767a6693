// OpenAI's own JavaScript client against `weft serve`, and the same requests through the package, with a real model.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, before, test } from "node:test";
import OpenAI from "openai";
import { load } from "weft-llm";
import { fixture, refuses, WEFT } from "./fixtures.js";

const ask = (content) => ({ model: "any", messages: [{ role: "user", content }], temperature: 0, max_tokens: 40 });
const SCHEMA = {
  type: "object",
  properties: { city: { enum: ["Paris", "Tokyo"] }, sunny: { type: "boolean" } },
  required: ["city", "sunny"],
  additionalProperties: false,
};
const JSON_REPLY = { type: "json_schema", json_schema: { name: "weather", schema: SCHEMA, strict: true } };
const CALLS = {
  tools: [{ type: "function", function: { name: "report", parameters: SCHEMA, strict: true } }],
  tool_choice: "required",
  parallel_tool_calls: false,
};

let server, client;
before(async () => {
  const flags = ["--port", "0", "--device", "cpu", "--threads", "1"];
  server = spawn(WEFT, ["serve", fixture("smollm2.gguf"), ...flags], { stdio: ["ignore", "pipe", "ignore"] });
  const [url] = await once(server.stdout, "data");
  client = new OpenAI({ baseURL: String(url).trim(), apiKey: "none", maxRetries: 0 });
});
after(() => server.kill());

function assertWeather({ city, sunny, ...rest }) {
  assert.deepEqual([["Paris", "Tokyo"].includes(city), typeof sunny, rest], [true, "boolean", {}]);
}

test("the client lists the model, and streams what it gets whole", async () => {
  assert.equal((await client.models.list()).data.length, 1);
  const request = { ...ask("What is the capital of France?"), stop: ".", logprobs: true };
  const [whole] = (await client.chat.completions.create(request)).choices;
  const [streamed] = (await client.chat.completions.stream(request).finalChatCompletion()).choices;
  assert.match(whole.message.content, /Paris/);
  assert.equal(streamed.message.content, whole.message.content);
  assert.equal(streamed.logprobs.content.map(({ token }) => token).join(""), `${whole.message.content}.`);
  const { choices } = await client.completions.create({
    model: "any",
    prompt: "1, 2, 3,",
    temperature: 0,
    stop: ", 5",
  });
  assert.equal(choices[0].text, " 4");
});

test("the client parses structured replies and streamed calls", async () => {
  const { choices } = await client.chat.completions.parse({ ...ask("Weather in Tokyo?"), response_format: JSON_REPLY });
  assertWeather(choices[0].message.parsed);
  const calls = await client.chat.completions.stream({ ...ask("Weather in Tokyo?"), ...CALLS }).finalChatCompletion();
  assert.equal(calls.choices[0].finish_reason, "tool_calls");
  assertWeather(calls.choices[0].message.tool_calls[0].function.parsed_arguments);
});

test("the client runs a tool and sends back its result", async () => {
  const received = [];
  const report = { ...CALLS.tools[0].function, parse: JSON.parse, function: (weather) => received.push(weather) };
  const request = { ...ask("Weather in Tokyo?"), ...CALLS, tools: [{ type: "function", function: report }] };
  await client.chat.completions.runTools(request, { maxChatCompletions: 2 }).done();
  assert.equal(received.length, 2);
  received.forEach(assertWeather);
});

test("the client sees errors, and can abort", async () => {
  await assert.rejects(client.chat.completions.create({ ...ask("?"), n: 0 }), { status: 400, param: "n" });
  const stream = await client.completions.create({ prompt: "a", max_tokens: 4000, ignore_eos: true, stream: true });
  for await (const _ of stream) break;
  const health = new URL("/health", client.baseURL);
  for (let tries = 0; (await (await fetch(health)).json()).replies_in_progress > 0; tries++) {
    assert.ok(tries < 200, "the request goes on");
    await new Promise((resolve) => setTimeout(resolve, 25));
  }
});

test("the package constrains replies and calls tools too", async () => {
  const model = await load(fixture("smollm2.gguf"), { device: "cpu" });
  const create = (more) => model.chat.completions.create({ ...ask("Weather in Tokyo?"), ...more });
  assertWeather(JSON.parse((await create({ response_format: JSON_REPLY })).choices[0].message.content));
  assertWeather(JSON.parse((await create(CALLS)).choices[0].message.tool_calls[0].function.arguments));
  await refuses(create({ response_format: { type: "regex", regex: "(" } }), "invalid_input", /cannot enforce/);
  await model.dispose();
});
