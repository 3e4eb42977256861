"""Runs programs and waits for conditions, always with a time limit. Failures are ClusterErrors."""

import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path


class ClusterError(RuntimeError):
    """A cluster, or a command run for it, failed. The message is written for people."""


class ClusterUnavailableError(ClusterError):
    """This machine lacks something. The message says what, and how to get it."""


def run(
    *command: str | Path,
    input: str | None = None,  # noqa: A002 - the name that subprocess uses
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end. A failure quotes its output."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(
            words, input=input or "", env=env, timeout=timeout, capture_output=True, text=True
        )
    except subprocess.TimeoutExpired:
        raise ClusterError(f"`{shlex.join(words)}` did not end within {timeout:g} s") from None
    except OSError as error:
        raise ClusterError(f"cannot run {words[0]}: {error.strerror}") from None
    if check and result.returncode != 0:
        output = (result.stderr or result.stdout).strip()
        raise ClusterError(f"`{shlex.join(words)}` failed: {output}")
    return result


def succeeds(*command: str | Path, timeout: float = 20) -> bool:
    try:
        run(*command, timeout=timeout)
    except ClusterError:
        return False
    return True


def wait_until(condition: Callable[[], bool], what: str, timeout: float = 120) -> None:
    give_up = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > give_up:
            raise ClusterError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(0.25)
