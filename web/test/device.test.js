import assert from "node:assert/strict";
import { test } from "node:test";
import { openDevice } from "../dist/gpu_adapter.js";
import { refuses, watchedGpu } from "./fixtures.js";

const INCREMENT = `@group(0) @binding(0) var<storage, read_write> count: u32;
@compute @workgroup_size(1) fn main() { count += 1; }`;

async function setUp(t) {
  const gpu = watchedGpu();
  const device = await openDevice(gpu, "portable");
  t.after(() => device.close());
  const buffer = device.createBuffer(4);
  const record = (wgsl) =>
    device.record(Float64Array.of(device.compile(wgsl, Uint8Array.of(2)), 1, 1, 1, 1, buffer, 0, 4));
  return { device, buffer, record, raw: gpu.devices[0] };
}

test("runs, writes and reads take effect in order, and a read shares its run's submission", async (t) => {
  const { device, buffer, record, raw } = await setUp(t);
  const program = await record(INCREMENT);
  const submit = t.mock.method(Object.getPrototypeOf(raw.queue), "submit");
  device.run(program);
  const first = device.startRead(buffer, 0, 4);
  assert.equal(submit.mock.callCount(), 1);
  device.run(program);
  device.write(buffer, 0, Uint8Array.of(10, 0, 0, 0));
  device.run(program);
  const second = device.startRead(buffer, 0, 4);
  assert.deepEqual([(await device.finishRead(first))[0], (await device.finishRead(second))[0]], [1, 11]);
  assert.equal((await device.time(program)).length, 1);
});

test("failures are typed, name their cause and leave the device usable", async (t) => {
  const { device, record, raw } = await setUp(t);
  await refuses(record(INCREMENT.replace("count +=", "cuont +=")), "device", /cuont.*line 2/);
  device.createBuffer(2 ** 40);
  await refuses(device.finish(), "device", /exceeds/);

  const pop = raw.popErrorScope.bind(raw);
  raw.popErrorScope = () => pop().then(() => ({ message: "allocation\nfailed" }));
  await refuses(device.finish(), "out_of_memory", /allocation failed/);
  delete raw.popErrorScope;
  await record(INCREMENT);
});
