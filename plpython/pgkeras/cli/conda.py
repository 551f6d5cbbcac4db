"""`python -m pgkeras.cli.conda DIRECTORY CACHE SPEC...` installs conda-forge packages, with no conda and no root."""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(directory: Path, cache: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, directory, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    sys.tracebacklimit = 0
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
