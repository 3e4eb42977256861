"""The child process that installs conda-forge packages: DOWNLOADS PREFIX SPEC..."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(downloads: Path, prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's errors share no base class
        print(error, file=sys.stderr, flush=True)
        status = 1
    # Skip the interpreter's shutdown, which races with rattler's native threads.
    os._exit(status)
