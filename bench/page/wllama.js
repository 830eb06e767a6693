import { LoggerWithoutDebug, Wllama } from "/engine/index.js";

export async function open(files, job) {
  const wllama = new Wllama({ default: "/engine/wasm/wllama.wasm" }, { logger: LoggerWithoutDebug });
  const context = Math.max(...job.prompt) + job.generate + 256;
  await wllama.loadModel(files, {
    n_ctx: context,
    n_batch: 512,
    n_ubatch: 512,
    n_parallel: 1,
    n_threads: 4,
    flash_attn: true,
  });
  // It takes text only. A letter is a token in these vocabularies, and the first reply shows how many more it adds.
  let addedTokens;
  return {
    async generate(ids, count) {
      const letters = Math.max(1, ids.length - (addedTokens ?? 4));
      const prompt = String.fromCharCode(97 + (ids[0] % 26)).repeat(letters);
      const request = { prompt, max_tokens: count, temperature: 0, ignore_eos: true, cache_prompt: false };
      const { timings } = await wllama.createCompletion(request);
      if (timings.predicted_n !== count || (addedTokens !== undefined && timings.prompt_n !== ids.length)) {
        throw new Error(`wanted ${ids.length} + ${count} tokens, got ${JSON.stringify(timings)}`);
      }
      addedTokens = timings.prompt_n - letters;
    },
  };
}
