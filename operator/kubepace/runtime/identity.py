"""Names this process in a Lease, in a way that lets a successor see that it has died."""

import hashlib
import os
import socket
import uuid
from functools import cache
from pathlib import Path


@cache
def _machine() -> str:
    """The same for two processes only if they see the same process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = f"{boot}{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        place = uuid.uuid4().hex
    return f"{socket.gethostname()}_{hashlib.sha256(place.encode()).hexdigest()[:10]}"


def own_identity() -> str:
    return f"{_machine()}_{os.getpid()}"


def is_surely_dead(identity: str) -> bool:
    machine, _, pid = identity.rpartition("_")
    return machine == _machine() and pid.isdigit() and not Path("/proc", pid).exists()
