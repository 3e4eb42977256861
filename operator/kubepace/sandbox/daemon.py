"""Background programs that cannot outlive the process that started them."""

import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from kubepace.sandbox.commands import ClusterError
from kubepace.sandbox.network import network_of

# This shell is the first process of a PID namespace, so the kernel kills all the others when it
# ends. It ends with its program, or when its input closes: on request, or because the parent died,
# by whatever signal.
_INIT_SCRIPT = """
trap exit TERM
exec 3<&0
{ read -r _ <&3; kill $$; } &
"$@" 3<&- &
wait $!
"""


class Daemon:
    """A program and all its descendants, in the calling thread's network namespace."""

    def __init__(self, command: Sequence[str | Path], log: Path, own_machine: bool = False) -> None:
        self._log = log
        isolation = ["--pid", "--fork", "--kill-child", "--mount-proc"]
        if own_machine:
            isolation += ["--uts", "--ipc"]
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                ["unshare", *isolation, "sh", "-c", _INIT_SCRIPT, log.stem, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                # Ctrl-C must reach only the parent, which then stops things in order.
                start_new_session=True,
            )

    @property
    def root(self) -> Path:
        """The file system as the program sees it."""
        return Path(f"/proc/{self._process.pid}/root")

    def network(self) -> AbstractContextManager[None]:
        return network_of(self._process.pid)

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            tail = "\n".join(self._log.read_text(errors="replace").splitlines()[-15:])
            raise ClusterError(f"{self._log.stem} stopped. Its log ends:\n{tail}")

    def kill(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            self._process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            self._process.kill()
