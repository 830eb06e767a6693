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

rm -rf web/dist
web/node_modules/.bin/tsc --project web
cp build/wasm/{weft,weft_attention}.{js,wasm} web/dist
# One file starts sooner than a chain of imports.
web/node_modules/.bin/rolldown web/dist/worker.js --file web/dist/worker.js --log-level warn >/dev/null
web/node_modules/.bin/vite build web/lab --logLevel warn
