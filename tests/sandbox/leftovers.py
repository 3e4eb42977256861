"""Interrupting a sandbox, and finding what it has left on the machine."""

import signal
from contextlib import suppress
from pathlib import Path

from kubepace.sandbox import cgroups


def heed_ctrl_c():
    """For `preexec_fn`: tests that a script runs in the background inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def processes_of(folder):
    """Its daemons name its folder, and its pods are in control groups named after it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            traces = (process / "cmdline").read_bytes() + (process / "cgroup").read_bytes()
            if folder.name.encode() in traces:
                found.append(process.name)
    return found


def leftovers_of(folder):
    mounts = Path("/proc/self/mountinfo").read_text().splitlines()
    return [
        *processes_of(folder),
        *cgroups.find(folder.name),
        *(mount for mount in mounts if folder.name in mount),
        *([folder] if folder.exists() else []),
    ]
