"""MERGED: Tells a pool's hooks what has happened, and asks its check whether a machine may stop.

Calls a command or a web hook about a machine, for a driver, a hook or a check.
"""

import asyncio
import json
import logging
import re
from collections.abc import Mapping
from functools import partial

from kubepace.api.powerpool import POWER_POOL
from kubepace.api.resource import Metadata, Reason
from kubepace.clients import hooks
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections, Server
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import PreSendCheck
from kubepace.kube.events import EventRecorder
from kubepace.powerpool.drivers.base import ConcurrencyLimit, ConcurrencyLimiter
from kubepace.powerpool.policy.actions import HookCall

_PLACEHOLDER = re.compile(
    r"\{(event|pool|node|address|action|ok|failures|id|cpu|memory|tasks|maxPerNode|selector)\}"
)


class ConnectionCaller:
    def __init__(self, connections: Connections, programs: CommandRunner) -> None:
        self._connections, self._programs = connections, programs
        self._lanes = ConcurrencyLimiter()

    def server(self, connection: str) -> Server:
        return self._connections.for_administrator(connection)

    async def call(
        self,
        connection: str,
        values: Mapping[str, str],
        lane: ConcurrencyLimit,
        pre_send_check: PreSendCheck | None = None,
    ) -> str:
        """Returns the program's output, or the reply's body."""
        server = self.server(connection)
        body = json.dumps(dict(values)).encode() + b"\n"
        async with self._lanes.turn(f"connection {connection}", lane):
            if not server.settings.command:
                with server.apart() as own:
                    answer = await hooks.post_webhook(own, body, "application/json", pre_send_check)
            else:
                program, *templates = server.settings.command
                command = [program, *(_filled(each, values) for each in templates)]
                if pre_send_check:
                    await pre_send_check()
                answer = await self._programs.ask(server, command, body)
        return answer.decode(errors="replace")


def _filled(template: str, values: Mapping[str, str]) -> str:
    # One that this call lacks is left empty, so that the later arguments keep their places.
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], "").replace("\0", ""), template)


logger = logging.getLogger(__name__)

MAX_WAITING = 4096
AWAITED_AT_ONCE = 32
ANNOUNCEMENTS = ConcurrencyLimit("announcements", 4, None)


class HookRunner:
    def __init__(
        self, connections: Connections, programs: CommandRunner, events: EventRecorder
    ) -> None:
        self._caller, self._events = ConnectionCaller(connections, programs), events
        self._waiting: set[asyncio.Task[None]] = set()
        self._latest: dict[str, asyncio.Task[None]] = {}
        self._dropping: set[str] = set()
        """The pools that have been told so, since nothing last waited."""

    def verify(self, connection: str) -> None:
        """Raises MistakeError unless it is a command or a web hook."""
        self._caller.server(connection)

    async def run(self, pool: Metadata, connection: str, call: HookCall) -> None:
        """Waits for the hook. A failure becomes an Event."""
        await self._deliver(pool, connection, call, None)

    def announce(self, pool: Metadata, connection: str, call: HookCall) -> None:
        """Returns at once. Calls about one node are made in order, whatever their connections."""
        if len(self._waiting) >= MAX_WAITING:
            if pool.name not in self._dropping:
                self._dropping.add(pool.name)
                self._warn(pool, "HooksDropped", f"{MAX_WAITING} hooks wait, so more are dropped")
            return
        node = call.details.get("node", "")
        before = self._latest.get(node)

        async def in_turn() -> None:
            if before:
                await asyncio.wait([before])
            await self._deliver(pool, connection, call, ANNOUNCEMENTS)

        task = self._latest[node] = asyncio.create_task(in_turn())
        self._waiting.add(task)
        task.add_done_callback(partial(self._forget, node))

    async def check(self, pool: str, connection: str, node: str) -> str | None:
        """The cause of a veto, which is anything but success."""
        values = {"event": "check", "pool": pool, "node": node, "address": node}
        try:
            await self._caller.call(connection, values, self._awaited("checks", connection))
        except (TerminalError, TransientError) as error:
            return str(error)
        except Exception as error:
            logger.exception("The check of %s failed", node)
            return f"connection {connection} failed ({type(error).__name__})"
        return None

    async def close(self) -> None:
        """Drops what waits, and ends the programs that run."""
        for task in self._waiting:
            task.cancel()
        await asyncio.gather(*self._waiting, return_exceptions=True)

    async def _deliver(
        self, pool: Metadata, connection: str, call: HookCall, lane: ConcurrencyLimit | None
    ) -> None:
        node = call.details.get("node")
        values = {"event": call.event.value, "pool": pool.name}
        values |= ({"address": node} if node else {}) | dict(call.details)
        try:
            await self._caller.call(connection, values, lane or self._awaited("hooks", connection))
        except Exception as error:
            if not isinstance(error, TerminalError | TransientError):
                logger.exception("A hook failed")
            about = f" for {node}" if node else ""
            self._warn(pool, "HookFailed", f"The hook {call.event}{about} failed: {error}")

    def _awaited(self, name: str, connection: str) -> ConcurrencyLimit:
        return ConcurrencyLimit(
            name, AWAITED_AT_ONCE, self._caller.server(connection).settings.timeout
        )

    def _forget(self, node: str, task: asyncio.Task[None]) -> None:
        self._waiting.discard(task)
        if self._latest.get(node) is task:
            del self._latest[node]
        if not self._waiting:
            self._dropping.clear()

    def _warn(self, pool: Metadata, reason: str, message: str) -> None:
        self._events.post(POWER_POOL.name, pool, Reason(reason, message), warning=True)
