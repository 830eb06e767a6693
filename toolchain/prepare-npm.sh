#!/usr/bin/env bash
# npm runs this in its own clone when it installs from a git URL. It takes only the repository's root as a package, so
# the root has a package.json like that of web/, and gets the same dist folder.
set -euo pipefail
# shellcheck source=toolchain/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
# The user's settings for their own install, such as --omit or --global, must not reach the build's tools.
unset npm_config_omit npm_config_global npm_config_prefix NODE_ENV

locked install_toolchain build
locked install_toolchain dev
locked toolchain/build-web.sh
rm -rf dist
cp -R web/dist dist
