import { $, element, formatRate } from "./dom.js";
import { MarkdownView } from "./markdown.js";
import { runJob, session, showMeters } from "./session.js";

const METER_INTERVAL_MS = 400;
const log = $("#messages");
let messages = [];

/** An assistant's message, painted at most once a frame. */
class ReplyView {
  content = "";
  #unpainted = { content: "", reasoning: "" };
  #frame = 0;
  #reasoning = element("details", { hidden: true }, element("summary", {}, "Reasoning"));
  #body = element("div");
  #markdown = new MarkdownView(this.#body);
  #footer = element("p", { className: "hint" });
  element = element("article", { className: "assistant", ariaBusy: "true" }, this.#reasoning, this.#body, this.#footer);

  add({ content, reasoning_content }) {
    this.content += content ?? "";
    this.#unpainted.content += content ?? "";
    this.#unpainted.reasoning += reasoning_content ?? "";
    this.#frame ||= requestAnimationFrame(() => this.#paint());
  }

  end(note) {
    cancelAnimationFrame(this.#frame);
    this.#paint(note);
    this.element.ariaBusy = "false";
  }

  #paint(note = "") {
    const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 48;
    const { content, reasoning } = this.#unpainted;
    [this.#unpainted, this.#frame] = [{ content: "", reasoning: "" }, 0];
    if (content) this.#markdown.append(content);
    if (reasoning) Object.assign(this.#reasoning, { hidden: false }).append(reasoning);
    this.#footer.textContent = note;
    if (follows) log.scrollTop = log.scrollHeight;
  }
}

/** Gives a function to call with each delta. A chunk may hold several tokens, so their text is counted if it can be. */
function liveMeter(model) {
  let [start, shown, tokens, chunks, text] = [0, 0, 0, 0, ""];
  return async ({ content, reasoning_content }) => {
    const [now, piece] = [performance.now(), (reasoning_content ?? "") + (content ?? "")];
    if (!piece) return;
    if (!start) {
      start = shown = now;
      return;
    }
    [text, chunks] = [text + piece, chunks + 1];
    if (now - shown < METER_INTERVAL_MS) return;
    const counting = model.tokenize?.(text);
    [text, shown] = ["", now];
    tokens = counting ? tokens + (await counting).length : chunks;
    showMeters((1000 * tokens) / (now - start));
  };
}

async function converse(model, signal) {
  const [history, question] = [messages, $("#prompt").value.trim()];
  const [reply, meter] = [new ReplyView(), liveMeter(model)];
  const asked = element("div", { className: "user" }, question);
  $("#prompt").value = "";
  log.append(asked, reply.element);
  log.scrollTop = log.scrollHeight;
  const request = {
    messages: [...history, { role: "user", content: question }],
    stream: true,
    stream_options: { include_usage: true },
  };
  let [note, isCut] = [null, false];
  try {
    for await (const { choices, usage, timings } of await model.chat.completions.create(request, { signal })) {
      reply.add(choices[0]?.delta ?? {});
      await meter(choices[0]?.delta ?? {});
      isCut ||= choices[0]?.finish_reason === "length";
      if (!usage) continue;
      showMeters(timings.decode_tokens_per_s);
      note = `${usage.completion_tokens} tokens, ${formatRate(timings.decode_tokens_per_s)} a second`;
      if (isCut) note += ". The context is full; start a new chat.";
    }
  } finally {
    reply.end(note ?? (signal.aborted ? "Stopped." : "Failed."));
    if (note || reply.content) history.push(request.messages.at(-1), { role: "assistant", content: reply.content });
    else if (history === messages) {
      // Nothing was said, so the question can be sent again.
      asked.remove();
      reply.element.remove();
      $("#prompt").value ||= question;
    }
  }
}

$("#chat-form").onsubmit = async (event) => {
  event.preventDefault();
  if (!session.model || !$("#prompt").value.trim()) return;
  $("#prompt").focus();
  await runJob($("#stop"), converse);
};
$("#chat").onkeydown = (event) => {
  if (event.key === "Escape") $("#stop").click();
  if (event.target !== $("#prompt") || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("#chat-form").requestSubmit();
};
$("#stop").addEventListener("click", () => $("#prompt").focus());
$("#clear").onclick = () => {
  $("#stop").click();
  messages = [];
  log.replaceChildren();
};
