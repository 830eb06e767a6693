export const $ = (selector, within = document) => within.querySelector(selector);

/** Strings among `children` become text, never markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The first row holds the headings. */
export function table([headings, ...rows]) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, String(cell))));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  const whole = element("table", {}, element("thead", {}, row("th", headings)), body);
  return element("div", { className: "scrolls", tabIndex: 0 }, whole);
}

/** A button for each of `files`, which maps names to texts. */
export function exportButtons(files) {
  const button = ([name, text]) => {
    const onclick = () => {
      const href = URL.createObjectURL(new Blob([text]));
      element("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    return element("button", { type: "button", onclick }, `Export ${name.split(".").at(-1).toUpperCase()}`);
  };
  return element("div", { className: "row" }, ...Object.entries(files).map(button));
}

export function showError(message) {
  $("#alert").textContent = message;
}

export function formatBytes(bytes) {
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB` : `${(bytes / 1e9).toFixed(2)} GB`;
}

export const formatRate = (rate) => rate.toLocaleString("en", { maximumFractionDigits: rate < 100 ? 1 : 0 });
