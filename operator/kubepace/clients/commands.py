"""Runs the programs of `command` connections, and leaves none of their processes behind.

A program gets a body on standard input, a few harmless environment variables, and a process group
of its own. That group is killed when the program exits, times out or is cancelled. An error quotes
the end of its standard error, without the credentials that the operator knows.
"""

import asyncio
import os
import re
import signal
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, cast

from kubepace.clients.connections import Connections, Server
from kubepace.clients.http import MAX_MESSAGE_LENGTH, one_line, scrub
from kubepace.common.errors import NotSentError, TransientError
from kubepace.common.fencing import require_leader
from kubepace.common.metrics import count_call

KEPT_BYTES = 2**17
"""How much output is kept: twice the longest credential, so that one near the end is whole."""
POLL_PERIOD = 0.02
# A process that is stuck in the kernel outlives SIGKILL, and must not hold up its caller.
REAPING_PATIENCE = 5.0
AT_ONCE = 4
"""How many programs run at once for each connection, so that one that hangs delays no other."""
INHERITED_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR")
"""Any other variable may hold a secret: the operator's settings, or a proxy's password."""
_PLACEHOLDER = re.compile(
    r"\{(event|pool|node|address|action|ok|failures|id|cpu|memory|tasks|maxPerNode|selector)\}"
)


class _Process:
    """One run of a program. It starts at once or raises OSError, and the caller must await `end`.

    asyncio's own subprocesses kill only the leader when they are cancelled while starting, and wait
    for every child that has inherited a pipe.
    """

    def __init__(self, command: Sequence[str], body: bytes, kept: int) -> None:
        self._unsent, self._kept = memoryview(body), kept
        self._loop = asyncio.get_running_loop()
        self._leader = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if kept else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ},
            start_new_session=True,
        )
        self._stdin = cast("IO[bytes]", self._leader.stdin)
        self._stderr = cast("IO[bytes]", self._leader.stderr)
        self._tails = {pipe: bytearray() for pipe in (self._leader.stdout, self._stderr) if pipe}
        for pipe in (self._stdin, *self._tails):
            os.set_blocking(pipe.fileno(), False)
        self._loop.add_writer(self._stdin, self._write)
        for pipe in self._tails:
            self._loop.add_reader(pipe, self._read, pipe)

    @property
    def errors(self) -> bytes:
        """The end of what it wrote to standard error."""
        return bytes(self._tails[self._stderr])

    @property
    def output(self) -> bytes:
        """The end of what it wrote to standard output, if that is kept."""
        return bytes(self._tails[self._leader.stdout]) if self._leader.stdout else b""

    async def exit_status(self) -> int:
        """Wait for the exit status, which is negative if a signal ended the program."""
        # It is polled, since no way to be told works on every system without a thread.
        while (status := self._leader.poll()) is None:  # noqa: ASYNC110
            await asyncio.sleep(POLL_PERIOD)
        return status

    async def end(self) -> None:
        # Nothing is awaited before the kill, so a second cancellation cannot prevent it.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader.pid, signal.SIGKILL)
        self._close_stdin()
        for pipe in self._tails:
            self._read(pipe)
            self._loop.remove_reader(pipe)
            pipe.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(REAPING_PATIENCE):
                await self.exit_status()
                await self._reap_orphans()

    async def _reap_orphans(self) -> None:
        """As a container's first process, the operator inherits the program's children."""
        with suppress(ChildProcessError):
            while True:
                reaped, _ = os.waitpid(-self._leader.pid, os.WNOHANG)  # noqa: ASYNC222
                await asyncio.sleep(0 if reaped else POLL_PERIOD)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # A program need not read its input.
            self._close_stdin()
        if not self._unsent:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if not self._stdin.closed:
            self._loop.remove_writer(self._stdin)
            self._stdin.close()

    def _read(self, pipe: IO[bytes]) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(pipe.fileno(), 2**20):
                self._tails[pipe] += chunk
                del self._tails[pipe][: -(KEPT_BYTES if pipe is self._stderr else self._kept)]
            else:
                self._loop.remove_reader(pipe)


class CommandRunner:
    """The runner of all `command` connections, which limits how many run at once."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(AT_ONCE))

    async def run(self, server: Server, command: Sequence[str], body: bytes = b"") -> None:
        """Run a program, which must exit with 0. A NotSentError means that it never started."""
        slots = self._slots[server.name]
        try:
            async with asyncio.timeout(2 * server.settings.timeout):
                await slots.acquire()
        except TimeoutError:
            raise NotSentError(f"connection {server.name} has too many calls waiting") from None
        try:
            await self._execute(server, command, body, kept=0)
        finally:
            slots.release()

    async def ask(
        self, server: Server, command: Sequence[str], body: bytes, limit: int | None = None
    ) -> bytes:
        """Run a program at once, for a caller with its own queue. Return the end of its output.

        With a limit, the output is whole, and a longer one is an error.
        """
        output = await self._execute(server, command, body, limit + 1 if limit else KEPT_BYTES)
        if limit and len(output) > limit:
            raise TransientError(f"connection {server.name} printed over {limit // 2**20} MiB")
        return output

    async def _execute(
        self, server: Server, command: Sequence[str], body: bytes, kept: int
    ) -> bytes:
        label, timeout = f"connection {server.name}", server.settings.timeout
        # The check comes after any wait for a slot, which can outlast a Lease.
        require_leader()
        with count_call("command"):
            try:
                process = _Process(command, body, kept)
            except OSError as error:
                raise NotSentError(f"{label} cannot run {command[0]} ({error.strerror})") from None
            try:
                async with asyncio.timeout(timeout):
                    code = await process.exit_status()
                failure = f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
            except TimeoutError:
                code, failure = -1, f"timed out after {timeout:g} s"
            finally:
                await process.end()
            if code == 0:
                return process.output
            cause = self._last_line(process.errors) or self._last_line(process.output[-KEPT_BYTES:])
            raise TransientError(f"{label} {failure}: {cause}" if cause else f"{label} {failure}")

    def _last_line(self, errors: bytes) -> str:
        # A program can read the files of every connection. Scrubbing comes before the cut, which
        # could leave half a secret unrecognised.
        line = one_line(scrub(errors.decode(errors="replace"), self._connections.secrets))
        return line if len(line) <= MAX_MESSAGE_LENGTH else "…" + line[1 - MAX_MESSAGE_LENGTH :]


def command_with(server: Server, values: Mapping[str, str]) -> list[str]:
    """Return the connection's command, with the values in place of its placeholders."""
    program, *templates = server.settings.command or []
    return [program, *(_filled(each, values) for each in templates)]


def _filled(template: str, values: Mapping[str, str]) -> str:
    # A value that this call lacks is left empty, so that the later arguments keep their places.
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], "").replace("\0", ""), template)
