import type { Loader } from "./core.js";

/** The build puts it beside the compiled sources. */
declare const createModule: Loader;
export default createModule;
