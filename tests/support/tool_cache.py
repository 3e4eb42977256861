"""Programs that tests install into the cache on first use. None of them needs root."""

import hashlib
import shutil
import sys

from kubepace.sandbox import host_network
from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import cache_folder, locked

TIMEOUT = 900


def cached(tool, name, make):
    """Returns a folder that `make` has filled, once for all processes."""
    parent = cache_folder(tool)
    folder = parent / name
    with locked(parent):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            with host_network():
                make(folder)
            (folder / ".complete").touch()
    return folder


def own_python(tool, requirements):
    """Returns the Python of a virtual environment, for a tool whose libraries clash with ours.

    A change of the requirements, or of this Python, gives a new environment.
    """

    def make(folder):
        run(sys.executable, "-m", "venv", folder, timeout=TIMEOUT)
        pip = (folder / "bin" / "python", "-m", "pip")
        run(*pip, "install", "--no-compile", "--requirement", requirements, timeout=TIMEOUT)

    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:12]
    return cached(tool, f"venv-{digest}", make) / "bin" / "python"
