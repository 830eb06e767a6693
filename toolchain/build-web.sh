#!/usr/bin/env bash
# Builds the npm package's wasm and TypeScript into web/dist, and the lab page into web/lab/dist.
# Arguments go to `cmake --build`.
set -euo pipefail
# shellcheck source=toolchain/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
cd "$WEFT_ROOT"

[ web/node_modules/.package-lock.json -nt web/package-lock.json ] || npm ci --prefix web
[ -f build/wasm/build.ninja ] || emcmake cmake --preset wasm
cmake --build build/wasm --target weft_wasm weft_attention_wasm "$@"

# Tests may be reading what is up to date.
built=web/lab/dist/index.html
if [[ -f $built && -d web/dist ]]; then
  changed=$(find web build/wasm/*.wasm \( -name node_modules -o -name dist \) -prune -o -type f -newer $built -print)
  [[ -n $changed ]] || exit 0
fi

rm -rf web/dist
web/node_modules/.bin/tsc --project web
cp build/wasm/{weft,weft_attention}.{js,wasm} web/dist
# One file starts sooner than a chain of imports.
web/node_modules/.bin/rolldown web/dist/worker.js --file web/dist/worker.js --log-level warn >/dev/null
web/node_modules/.bin/vite build web/lab --logLevel warn
