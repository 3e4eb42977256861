"""A client of Mesos: CPU time and memory from the agents, and tasks' states from the master.

The master's redirect to its leader is followed. The agents that it lists are called at their own
addresses, with the connection's scheme and login. What a task uses after its last poll is not seen.
"""

import asyncio
import math
import re
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeGuard

from kubepace.clients.connections import Server
from kubepace.common.errors import TransientError
from kubepace.common.samples import Usage

USAGE_TYPES = ("monasca", "mesos")
OVERDUE_PERIODS = 4
SHORTEST_OVERDUE = 30.0
MAX_REDIRECTS = 3
AGENT_LIST_SECONDS = 30.0
# Asking for an agent that is not listed fetches the list again, but no more often than this.
RELIST_SECONDS = 1.0
# An agent serves two requests a second, and queues the rest.
AGENT_PAUSE = 0.5
AGENTS_AT_ONCE = 128
_ADDRESS = r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})"


@dataclass(frozen=True, slots=True)
class ContainerSample:
    """What a Mesos agent or Monasca reports of one container at one time."""

    at: float
    cpu_seconds: float | None = None
    """The CPU time since the container began."""
    memory_bytes: float | None = None


def stale_after(period: float) -> float:
    """Return the age at which a sample is overdue, for a source that reports every `period`."""
    return max(OVERDUE_PERIODS * period, SHORTEST_OVERDUE)


@dataclass(slots=True)
class _Agent:
    server: Server
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    answered_at: float = -math.inf
    answer: dict[str, ContainerSample] | str = ""
    """The statistics, or why there are none."""


class MesosClient:
    """The calls to one Mesos cluster."""

    def __init__(self, server: Server) -> None:
        self._master = self._leader = server
        self._scheme = server.settings.url.scheme
        self._urls: dict[str, str] = {}
        """The address of each listed agent, by its id."""
        self._active_urls: set[str] = set()
        self._listed_at = -math.inf
        self._listing = asyncio.Lock()
        self._list_problem = ""
        # The key is the address, since a machine that registers again gets a new id.
        self._agents: dict[str, _Agent] = {}
        self._slots = asyncio.Semaphore(AGENTS_AT_ONCE)

    async def statistics(self, slave_id: str | None) -> dict[str, Usage]:
        """Return CPU time by executor id. Executors that report none are left out."""
        return {
            executor: Usage(each.at, each.cpu_seconds)
            for executor, each in (await self.figures(slave_id)).items()
            if each.cpu_seconds is not None
        }

    async def figures(self, slave_id: str | None) -> dict[str, ContainerSample]:
        """Return samples by executor id, from one agent or from all active ones that answer."""
        await self._list_agents(slave_id)
        if slave_id is not None:
            if slave_id not in self._urls:
                raise TransientError(f"the Mesos master lists no agent {slave_id}")
            answers = [await self._ask(self._agents[self._urls[slave_id]])]
        else:
            active = (self._agents[url] for url in self._active_urls)
            answers = await asyncio.gather(*map(self._ask, active))
        good = [answer for answer in answers if isinstance(answer, dict)]
        if answers and not good:
            raise TransientError(min(map(str, answers)))
        return {executor: each for answer in good for executor, each in answer.items()}

    async def task_state(self, task_id: str) -> str | None:
        """Return a state such as TASK_FINISHED, or None if the master knows no such task."""
        match await self._from_leader("/tasks", task_id=task_id):
            case {"tasks": list(tasks)} if all(_has_text(task, "id", "state") for task in tasks):
                # An old master ignores the filter.
                return next((task["state"] for task in tasks if task["id"] == task_id), None)
        raise self._malformed("list of tasks")

    async def _list_agents(self, wanted: str | None) -> None:
        async with self._listing:
            is_listed = wanted in self._urls if wanted else bool(self._urls)
            is_good = is_listed and not self._list_problem
            lifetime = AGENT_LIST_SECONDS if is_good else RELIST_SECONDS
            if time.monotonic() >= self._listed_at + lifetime:
                try:
                    self._take_agent_list(await self._from_leader("/slaves"))
                    self._list_problem = ""
                except TransientError as error:
                    self._list_problem = str(error)
                self._listed_at = time.monotonic()
            # Agents work on through an election, so those already known are still asked.
            if self._list_problem and not is_listed:
                raise TransientError(self._list_problem)

    def _take_agent_list(self, body: Any) -> None:
        match body:
            case {"slaves": list(agents)} if all(_has_text(agent, "id") for agent in agents):
                self._urls = {agent["id"]: self._url_of(agent) for agent in agents}
            case _:
                raise self._malformed("list of agents")
        self._active_urls = {self._urls[a["id"]] for a in agents if a.get("active") is not False}
        self._agents = {
            url: self._agents.get(url) or _Agent(self._master.peer(url))
            for url in self._urls.values()
        }

    def _url_of(self, agent: dict[str, Any]) -> str:
        pid = re.fullmatch(f"[^@]*@{_ADDRESS}", str(agent.get("pid")))
        if not pid:
            raise self._malformed("list of agents")
        host = pid["host"]
        # A certificate names the host, and seldom its address.
        if self._scheme == "https" and re.fullmatch(r"[\w.-]+", str(agent.get("hostname") or "")):
            host = agent["hostname"]
        return f"{self._scheme}://{host}:{pid['port']}"

    async def _ask(self, agent: _Agent) -> dict[str, ContainerSample] | str:
        asked_at = time.monotonic()
        async with agent.asking:
            # Those who waited for a request share its answer.
            if agent.answered_at < asked_at:
                await asyncio.sleep(max(0, agent.answered_at + AGENT_PAUSE - time.monotonic()))
                try:
                    async with self._slots:
                        agent.answer = await self._read(agent.server)
                except TransientError as error:
                    agent.answer = str(error)
                agent.answered_at = time.monotonic()
            return agent.answer

    async def _read(self, agent: Server) -> dict[str, ContainerSample]:
        reply = await agent.call("GET", "/monitor/statistics")
        if reply.status != 200:
            raise TransientError(f"an agent of connection {agent.name} answered {reply.status}")
        executors = reply.json()
        if not isinstance(executors, list):
            raise self._malformed("list of statistics")
        return dict(map(self._parse, executors))

    def _parse(self, executor: Any) -> tuple[str, ContainerSample]:
        match executor:
            case {"executor_id": str(name), "statistics": dict(figures)}:
                user = figures.get("cpus_user_time_secs")
                system = figures.get("cpus_system_time_secs")
                at = figures.get("timestamp", time.time())
                # The total would count the page cache, which does not fall with the load.
                resident = figures.get("mem_rss_bytes")
                memory = resident if _is_amount(resident) else None
                # The CPU figures are optional, and one container without them must hide no other.
                if user is None and system is None and "timestamp" in figures:
                    sample = ContainerSample(at, None, memory)
                    return name, sample if _is_amount(at) else ContainerSample(0.0)
                if _is_amount(user) and _is_amount(system) and _is_amount(at):
                    return name, ContainerSample(float(at), float(user + system), memory)
        raise self._malformed("list of statistics")

    async def _from_leader(self, path: str, **params: str) -> Any:
        # Whatever goes wrong, the next call starts again from the configured master.
        server, self._leader = self._leader, self._master
        for _ in range(MAX_REDIRECTS + 1):
            reply = await server.call("GET", path, params=params)
            if reply.status == 200:
                body = reply.json()
                self._leader = server
                return body
            if reply.status == 503:
                raise TransientError(f"the Mesos of connection {server.name} has no leader")
            if reply.status != 307:
                raise TransientError(f"connection {server.name} answered {reply.status}")
            # The scheme stays, so that credentials never go from https to http.
            location = reply.headers.get("Location", "")
            pattern = f"(?:{self._scheme}:)?//{_ADDRESS}(?P<path>/[^?]*)?(?:[?].*)?"
            if not (leader := re.fullmatch(pattern, location)):
                raise self._malformed("redirect")
            base = (leader["path"] or "").removesuffix(path)
            server = self._master.peer(f"{self._scheme}://{leader['host']}:{leader['port']}{base}")
        raise TransientError(f"the Mesos masters of connection {server.name} agree on no leader")

    def _malformed(self, what: str) -> TransientError:
        return TransientError(f"connection {self._master.name} sent a malformed {what}")


class MesosClients:
    """One client for each connection, so that its users together keep to an agent's rate limit."""

    def __init__(self) -> None:
        self.of = cache(MesosClient)


def _has_text(item: Any, *keys: str) -> bool:
    return isinstance(item, dict) and all(isinstance(item.get(key), str) for key in keys)


def _is_amount(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and 0 <= value < 2**63
