# shellcheck shell=bash
# Source this file to put the pinned toolchain on PATH.
WEFT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export WEFT_ROOT
export PATH="$WEFT_ROOT/.toolchain/build/bin:$WEFT_ROOT/.toolchain/dev/bin:$PATH"
export CMAKE_PREFIX_PATH="$WEFT_ROOT/.toolchain/build"
export CARGO_TARGET_DIR="$WEFT_ROOT/build/cargo"
export CCACHE_BASEDIR="$WEFT_ROOT"
