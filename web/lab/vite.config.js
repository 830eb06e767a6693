import { readFileSync } from "node:fs";
import { join } from "node:path";

/** Writes the service worker, with the names of the built files. */
const offline = {
  name: "offline",
  enforce: "post",
  generateBundle(_, bundle) {
    for (const name of Object.keys(bundle)) if (name.includes("weft_attention")) delete bundle[name]; // never used
    const files = ["./", ...Object.keys(bundle).filter((name) => name.startsWith("assets/"))];
    const source = `const FILES = ${JSON.stringify(files)};\n${readFileSync(join(import.meta.dirname, "offline.js"))}`;
    this.emitFile({ type: "asset", fileName: "offline.js", source });
  },
};

export default { base: "./", plugins: [offline], build: { license: { fileName: "licenses.txt" } } };
