import { load } from "/engine/browser.js";

export async function fillCache([url]) {
  await (await load(url, { device: "cpu" })).dispose();
}

export async function open([file], job) {
  const settings = { kernels: job.kernels, kvCache: job.cache, tuning: job.tuning, hiddenFeatures: job.hide };
  const model = await load(file, { device: "gpu", cache: job.source === "cache", ...settings });
  return {
    async generate(prompt, count) {
      const request = { prompt, max_tokens: count, ignore_eos: true, cache_prompt: false, ...job.sampling };
      const chunks = await model.completions.create({
        ...request,
        stream: true,
        stream_options: { include_usage: true },
      });
      let usage;
      for await (const chunk of chunks) usage = chunk.usage;
      if (usage.completion_tokens !== count || usage.prompt_tokens_details.cached_tokens > 0) {
        throw new Error(`wanted ${count} tokens and no cached prompt, got ${JSON.stringify(usage)}`);
      }
    },

    async inspect(report) {
      await report("device", [model.info.description, ...model.info.notices].join("; "));
      await report("memory_bytes", model.memoryBytes);
      if (job.profile) await report("profile", await model.profile(job.prompt[0], job.generate));
      if (!job.check) return;
      await report("prefill_logits", await model.logits(job.checkTokens));
      await report("decode_logits", await model.logits(job.checkTokens, { step: 1 }));
    },
  };
}
