"""Installs micromamba into the folder given. Rattler checks each package against the channel's SHA-256."""

import asyncio
import sys

import rattler


async def fetch(folder: str) -> None:
    packages = await rattler.solve(
        ["conda-forge"], ["micromamba==2.9.0"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, folder, show_progress=False)


asyncio.run(fetch(sys.argv[1]))
