import MarkdownIt from "markdown-it";

// Raw HTML is escaped and script links are refused by default. An image would make a request of the model's choosing.
const markdown = new MarkdownIt({ breaks: true }).disable("image");
markdown.renderer.rules.link_open = (tokens, index, options, _, renderer) => {
  tokens[index].attrSet("target", "_blank");
  tokens[index].attrSet("rel", "noreferrer");
  return renderer.renderToken(tokens, index, options);
};

/** A growing text, shown in `container`. Its finished blocks are left alone, so a long reply costs no more a frame. */
export class MarkdownView {
  #open = "";
  #tail = document.createElement("div");

  constructor(container) {
    container.append(this.#tail);
  }

  append(text) {
    const lines = (this.#open + text).split("\n");
    // A block is finished once a whole line of a later one has come.
    const starts = markdown
      .parse(lines.join("\n"), {})
      .filter((token) => token.level === 0 && token.map && token.map[0] < lines.length - 1);
    const finished = lines.splice(0, starts.at(-1)?.map[0] ?? 0);
    this.#open = lines.join("\n");
    this.#tail.insertAdjacentHTML("beforebegin", markdown.render(finished.join("\n")));
    this.#tail.innerHTML = markdown.render(this.#open);
  }
}
