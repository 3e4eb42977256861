"""Real CPU work for tasks. Run as `work.py CPU_SECONDS [CHECKPOINT]`."""

import fcntl
import shlex
import signal
import sys
import time
from pathlib import Path

TERMINATED = 128 + signal.SIGTERM


def burn_command(cpu_seconds, checkpoint=None):
    """A shell command that uses this much CPU time, over all its starts if it has a checkpoint."""
    words = [sys.executable, "-I", "-S", __file__, str(cpu_seconds)]
    if checkpoint is None:
        return shlex.join(words)
    # A task is over when its shell ends, and only a trap makes the shell wait for the save.
    return f"{{ trap 'exit {TERMINATED}' TERM; {shlex.join([*words, str(checkpoint)])}; }}"


def burn(cpu_seconds, interrupted=()):
    while time.process_time() < cpu_seconds and not interrupted:
        sum(range(20000))


def burn_with_checkpoint(cpu_seconds, checkpoint):
    with Path(f"{checkpoint}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A predecessor holds it until its work is saved.
        interrupted = []
        signal.signal(signal.SIGTERM, lambda *_: interrupted.append(True))
        done = float(checkpoint.read_text()) if checkpoint.exists() else 0.0
        burn(cpu_seconds - done, interrupted)
        draft = Path(f"{checkpoint}.new")
        draft.write_text(str(done + time.process_time()))
        draft.replace(checkpoint)
    return TERMINATED if interrupted else 0


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(burn_with_checkpoint(float(sys.argv[1]), Path(sys.argv[2])))
    burn(float(sys.argv[1]))
