// Gathers logits. The requests, the scores and the report are those of `weft validate`, in wasm.
import { load } from "weft-llm";
import { $, element, exportButtons, table } from "./dom.js";
import { runOnSubmit, session } from "./session.js";

const TEXT = `On a loom, the warp is the set of threads held under tension, and the weft is the thread that passes over
and under them. A weaver raises some of the warp, throws the shuttle through the gap, and beats the new row against the
last. Plain cloth needs only two such gaps, used in turn; a twill needs three or more, and shifts its pattern by one
thread in each row, which gives denim its diagonal ribs. In 1804 a machine was built that read its pattern from a chain
of punched cards, so that one worker could weave in a day what had once taken two people a month.`.replaceAll(
  "\n",
  " ",
);

const STUDIES = {
  short: { prompts: 4, text: TEXT, textTokens: 33, decodeTokens: 8 },
  long: { prompts: 16, text: TEXT, textTokens: 129, decodeTokens: 32 },
};
const PLACES = [
  ...["portable", "fast", "matrix"].map((kernels) => ({ device: "gpu", kernels })),
  { device: "cpu", kernels: "fast" },
];
const PHASES = { firstToken: "first token", prefill: "prefill", decode: "decode" };

/** Loads a model just long enough to answer the requests. */
async function run(source, options, requests, say) {
  const label = `${options.device}, ${options.kernels} kernels`;
  say(`Loading for ${label}.`);
  const model = await load(source, options);
  const stop = () => model.dispose();
  options.signal.addEventListener("abort", stop);
  try {
    const answers = {};
    for (const [i, { name, tokens, from, step }] of requests.entries()) {
      say(`Running on ${label}: request ${i + 1} of ${requests.length}.`);
      answers[name] = await model.logits(tokens, { from, step });
    }
    return { ...model.info, kvCache: options.kvCache ?? "f16", answers };
  } finally {
    options.signal.removeEventListener("abort", stop);
    await model.dispose();
  }
}

function summary({ candidates }) {
  const rows = candidates.flatMap((candidate) =>
    Object.entries(PHASES).map(([phase, label]) => {
      const { tokens, kl, top1 } = candidate[phase];
      return [
        candidate.runKind,
        label,
        tokens,
        kl.mean.toExponential(1),
        kl.max.toExponential(1),
        `${Math.round(100 * top1)}%`,
      ];
    }),
  );
  return table([["run", "phase", "tokens", "mean KL", "largest KL", "same top token"], ...rows]);
}

runOnSubmit($("#fidelity"), async ({ model, signal, fields, say }) => {
  const { source, options } = session;
  if (!source) throw new Error("Load a model in this browser first. For the server's, use weft validate.");
  const [study, other] = [STUDIES[fields.length], fields.reference.trim()];
  const requests = await model.fidelityRequests(study);
  // Fed at once, a passage gives every row that decoding it would.
  const exact = { device: "cpu", kernels: "portable", signal };
  const reference = await run(
    other || source,
    exact,
    requests.filter(({ step }) => step === 0),
    say,
  );
  const [candidates, skipped] = [[], []];
  for (const place of PLACES) {
    try {
      candidates.push(await run(source, { ...options, ...place, signal }, requests, say));
    } catch (error) {
      if (place.device === "cpu" || !["unsupported", "device"].includes(error.kind)) throw error;
      skipped.push(element("p", { className: "hint" }, `The ${place.kernels} tier did not run: ${error.message}`));
    }
  }
  say("Scoring.");
  const { json, html } = await model.fidelityReport(study, { reference, candidates, sameWeights: !other });
  const report = JSON.parse(json);
  const files = { "weft-fidelity.html": html, "weft-fidelity.json": json };
  return [element("p", { className: "hint" }, report.scope), summary(report), ...skipped, exportButtons(files)];
});
