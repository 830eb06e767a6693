/** Emscripten's loader, which the build puts beside the compiled sources. */
export default function createModule(options: {
  host: object;
  instantiateWasm(imports: WebAssembly.Imports, done: (instance: WebAssembly.Instance) => void): object;
}): Promise<unknown>;
