"""A pool's hooks and its check, which are commands or web hooks from the operator's settings.

The pool waits for `prePowerOn`, `prePowerOff` and the check. The other hooks wait their turn in
`policy.pending_hooks`. Hooks, checks and drivers never queue behind each other, even on one
connection.
"""

import json
import logging
from collections.abc import Mapping

from kubepace.api.powerpool import POWER_POOL, HookEvent
from kubepace.api.resource import Metadata, Reason
from kubepace.clients.commands import CommandRunner, command_with
from kubepace.clients.connections import Connections, Server
from kubepace.clients.hooks import post_webhook
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import PreSendCheck
from kubepace.common.text import decode_text
from kubepace.kube.events import EventRecorder
from kubepace.powerpool.drivers.base import CallQueue, CallQueues

logger = logging.getLogger(__name__)

BACKGROUND = CallQueue("background hooks", 4, None)
_AWAITED_AT_ONCE = 32


class ConnectionCaller:
    """The caller of a command or a web hook, for a driver, a hook or a check."""

    def __init__(self, connections: Connections, commands: CommandRunner) -> None:
        self._connections, self._commands = connections, commands
        self._limiter = CallQueues()

    def server(self, connection: str) -> Server:
        """Raises a TerminalError unless the connection is a command or a web hook."""
        return self._connections.for_administrator(connection)

    async def call(
        self,
        connection: str,
        values: Mapping[str, str],
        limit: CallQueue,
        pre_send_check: PreSendCheck | None = None,
    ) -> str:
        """Passes the values as JSON and as placeholders, and returns the output or the reply."""
        server = self.server(connection)
        body = json.dumps(dict(values)).encode() + b"\n"
        release = await self._limiter.acquire(f"connection {connection}", limit)
        try:
            if not server.settings.command:
                with server.apart() as own:
                    answer = await post_webhook(own, body, "application/json", pre_send_check)
            else:
                if pre_send_check:
                    await pre_send_check()
                answer = await self._commands.ask(server, command_with(server, values), body)
        finally:
            release()
        return decode_text(answer)


class HookRunner:
    """The runner of all pools' hooks and checks. A hook that fails becomes an Event."""

    def __init__(
        self, connections: Connections, commands: CommandRunner, events: EventRecorder
    ) -> None:
        self._caller, self._events = ConnectionCaller(connections, commands), events

    def verify(self, connection: str) -> None:
        self._caller.server(connection)

    async def run(
        self,
        pool: Metadata,
        connection: str,
        event: HookEvent,
        details: Mapping[str, str],
        limit: CallQueue | None = None,
    ) -> None:
        node = details.get("node")
        values = {"event": event.value, "pool": pool.name}
        values |= ({"address": node} if node else {}) | dict(details)
        try:
            await self._caller.call(connection, values, limit or self._limit("hooks", connection))
        except Exception as error:
            if not isinstance(error, TerminalError | TransientError):
                logger.exception("A hook failed")
            about = f" for {node}" if node else ""
            why = Reason("HookFailed", f"The hook {event}{about} failed: {error}")
            self._events.post(POWER_POOL.name, pool, why, warning=True)

    async def check(self, pool: str, connection: str, node: str) -> str | None:
        """Returns the cause of a veto. Anything but success is one."""
        values = {"event": "check", "pool": pool, "node": node, "address": node}
        try:
            await self._caller.call(connection, values, self._limit("checks", connection))
        except (TerminalError, TransientError) as error:
            return str(error)
        except Exception as error:
            logger.exception("The check of %s failed", node)
            return f"connection {connection} failed ({type(error).__name__})"
        return None

    def _limit(self, name: str, connection: str) -> CallQueue:
        timeout = self._caller.server(connection).settings.timeout
        return CallQueue(name, _AWAITED_AT_ONCE, timeout)
