import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** The first of these programs that is on PATH. */
export function findProgram(...names) {
  return names
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
    .find(existsSync);
}

const executablePath = process.env.WEFT_CHROMIUM ?? findProgram("chromium", "chromium-browser", "google-chrome");
export const skip = !executablePath && "there is no Chromium on PATH, and WEFT_CHROMIUM is not set";

export const OPTIONS = { executablePath, args: ["--enable-unsafe-webgpu", "--js-flags=--expose-gc"] };
export const launch = () => chromium.launch(OPTIONS);
