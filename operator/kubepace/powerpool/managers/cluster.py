"""The cluster of a pool whose machines a resource manager runs.

The manager is polled in the background. Each drain, resume and stop follows a read of its own, so
that none rests on what the manager said before it was decided.
"""

import asyncio
import logging
import math
import shlex
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from kubepace.api.connections import LONGEST_HOOK, MANAGER_TYPES
from kubepace.api.powerpool import PowerPoolSpec
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections, Server
from kubepace.clients.http import MAX_MESSAGE_LENGTH, one_line, scrub
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import require_leader
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.plugins import RESOURCE_MANAGERS, BatchNode, ManagerError, ResourceManager, Run
from kubepace.powerpool.entry_points import load_plugin
from kubepace.powerpool.managers.command import MAX_REPLY_BYTES, CommandManager
from kubepace.powerpool.managers.slurm.manager import Slurm
from kubepace.powerpool.managers.view import ManagerView, by_pool_name, translate
from kubepace.powerpool.policy.snapshot import OwnTaints

logger = logging.getLogger(__name__)

# Slurm counts a machine that it has just resumed as silent, until it has asked the machine again.
# That waits for its current round of pings, which the machines that are off make long.
_RESUME_SECONDS = 60.0


class ManagedCluster:
    """The machines of one resource manager, which are observed and tainted as Nodes are."""

    def __init__(
        self,
        server: Server,
        session: Callable[[], ResourceManager],
        poller: Poller,
        own_node: str | None,
    ) -> None:
        self._server, self._new_session = server, session
        self._poller, self._own_node = poller, own_node
        self._one_read_at_a_time, self._read_at = asyncio.Lock(), -math.inf
        self._newest: ManagerView | TransientError | None = None
        self._last_good: ManagerView | None = None
        self._resumed: dict[str, tuple[float, float | None]] = {}
        """When each machine was last resumed, and its `alive_at` then."""

    async def observe(self, subscriber: Subscriber) -> ManagerView:
        """Raises until the manager has answered once. A later failure makes the view stale."""
        name, period = self._server.name, self._server.settings.period
        feed = self._poller.follow(subscriber, ("manager", name), lambda _: self.read(), period)
        if feed.is_waiting:
            return await self.read()
        if (view := self._last_good) is None or feed.read_at is None:
            raise TransientError(str(feed.error))
        stale = str(self._newest) if isinstance(self._newest, TransientError) else None
        return replace(view, cluster=replace(view.cluster, stale_reason=stale))

    async def set_taints(self, node: str, taints: OwnTaints) -> None:
        """Drains or resumes a machine, unless somebody else has taken it out of service."""
        machine = (await self.read()).nodes.get(node)
        if machine is None or machine.out_of_service or machine.is_drained == taints.power_off:
            return
        async with self._session() as manager:
            if taints.power_off:
                await manager.drain(machine.name)
            else:
                self._resumed[node] = time.monotonic(), machine.alive_at
                await manager.resume(machine.name)
        after = (await self.read()).nodes.get(node)
        if after and not after.out_of_service and after.is_drained != taints.power_off:
            verb = "drained" if taints.power_off else "resumed"
            raise TransientError(f"connection {self._server.name} does not show {node} as {verb}")

    async def why_not_stop(self, node: str) -> str | None:
        view = await self.read()
        if (machine := view.nodes.get(node)) is None:
            return f"connection {self._server.name} no longer lists it"
        if protection := view.cluster.nodes[node].protection:
            return protection.message
        if machine.jobs:
            return f"job {machine.jobs[0]} is on it"
        return machine.refusal or (None if machine.is_drained else "it is not drained")

    async def read(self) -> ManagerView:
        """Returns a reading that began after the call. Callers that wait together share one."""
        asked_at = time.monotonic()
        async with self._one_read_at_a_time:
            if self._read_at <= asked_at:
                began = time.monotonic()
                try:
                    self._newest = self._last_good = await self._fetch()
                except TransientError as error:
                    self._newest = error
                self._read_at = began
            if isinstance(self._newest, ManagerView):
                return self._newest
            raise TransientError(str(self._newest))

    async def _fetch(self) -> ManagerView:
        async with self._session() as manager:
            nodes = by_pool_name(await manager.machines())
            waiting = await manager.waiting_work()
            nodes = {name: self._with_grace(name, node) for name, node in nodes.items()}
            return await asyncio.to_thread(translate, nodes, waiting, self._own_node)

    def _with_grace(self, name: str, node: BatchNode) -> BatchNode:
        resumed_at, alive_at = self._resumed.get(name, (-math.inf, None))
        is_recent = time.monotonic() < resumed_at + _RESUME_SECONDS
        return replace(node, alive_at=alive_at) if is_recent and node.alive_at is None else node

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[ResourceManager]:
        label = f"connection {self._server.name}"
        require_leader()
        try:
            async with asyncio.timeout(LONGEST_HOOK):
                yield self._new_session()
        except TransientError:
            raise
        except ManagerError as error:
            text = one_line(scrub(str(error), self._server.secrets))[:MAX_MESSAGE_LENGTH]
            raise TransientError(f"{label}: {text}") from None
        except TimeoutError:
            raise TransientError(f"{label} timed out after {LONGEST_HOOK:g} s") from None
        except Exception as error:
            logger.exception("The resource manager of %s failed", label)
            raise TransientError(f"{label} failed ({type(error).__name__}); see the log") from None


class Managers:
    """The `ManagedCluster` of each connection that a pool names."""

    def __init__(
        self,
        connections: Connections,
        commands: CommandRunner,
        poller: Poller,
        own_node: str | None,
    ) -> None:
        self._connections, self._commands = connections, commands
        self._poller, self._own_node = poller, own_node
        self._clusters: dict[str, ManagedCluster] = {}

    def of(self, spec: PowerPoolSpec) -> ManagedCluster | None:
        """Returns None for a pool of Kubernetes nodes."""
        return self.named(spec.manager.connection) if spec.manager else None

    def named(self, name: str) -> ManagedCluster:
        """Raises a TerminalError for a connection that is no resource manager."""
        if name not in self._clusters:
            server = self._connections.for_administrator(name, MANAGER_TYPES)
            session = self._session_for(server)
            self._clusters[name] = ManagedCluster(server, session, self._poller, self._own_node)
        return self._clusters[name]

    def _session_for(self, server: Server) -> Callable[[], ResourceManager]:
        settings = server.settings
        if settings.type == "command":
            return partial(CommandManager, server, self._commands)
        loaded = load_plugin(RESOURCE_MANAGERS, settings.plugin) if settings.plugin else Slurm
        if isinstance(loaded, str):
            raise TerminalError("NoSuchManager", loaded)
        manager: Callable[[Run], ResourceManager] = loaded
        return partial(manager, partial(self._run, server))

    async def _run(self, server: Server, command: Sequence[str]) -> bytes:
        # A prefix such as ssh hands the words to a shell and one such as sudo does not, so only
        # words that need no quoting mean the same to both.
        if unsafe := [word for word in command if shlex.quote(word) != word]:
            raise ManagerError(f"a shell would not read {unsafe[0]!r} as plain text")
        words = [*(server.settings.command or ()), *command]
        return await self._commands.ask(server, words, b"", limit=MAX_REPLY_BYTES)
