"""Reads the CPU and memory use of a Marathon app's tasks, from Mesos agents or from Monasca.

Memory is the resident set. Each Mesos agent has its own poll. monasca-agent's Docker check knows
containers and hosts but no tasks, so its series are matched to tasks by their dimensions.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from kubepace.api.loadscaler import MarathonApp
from kubepace.clients.connections import Server
from kubepace.clients.marathon import Task
from kubepace.clients.mesos import ContainerSample, MesosClient, stale_after
from kubepace.clients.monasca import (
    CHARACTERS_PER_QUERY,
    RESIDENT_MEMORY,
    SYSTEM_TIME,
    TICKS_PER_SECOND,
    USER_TIME,
    Dimensions,
    MonascaClient,
    Point,
    SeriesKey,
    monasca_for,
    value_in_same_round,
)
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.loadscaler.policy.snapshot import Amounts, Sample
from kubepace.loadscaler.targets import latest_span

_Executors = Mapping[str, Sequence[ContainerSample]]
_ADVICE = (
    "name each container after its task's id, or run one task on a host"
    " and pick out the app's containers with usage.dimensions"
)
_Containers = Mapping[SeriesKey, Sequence[ContainerSample]]


@dataclass(frozen=True, slots=True)
class TaskReadings:
    """The recent readings of each task, oldest first, and the error of a failing poll."""

    by_task: Mapping[str, Sequence[ContainerSample]]
    stale_after: float
    error: str | None


def sample_of(readings: Sequence[ContainerSample], stale_after: float) -> Sample | None:
    """Turn readings into a sample, unless there are too few or the counter was reset."""
    span = latest_span(readings, stale_after)
    counts = [each.cpu_seconds for each in span if each.cpu_seconds is not None]
    if len(span) < 2 or counts != sorted(counts):
        return None
    old, new = span[0], span[-1]
    cores = None
    if old.cpu_seconds is not None and new.cpu_seconds is not None:
        cores = (new.cpu_seconds - old.cpu_seconds) / (new.at - old.at)
    if cores is None and new.memory_bytes is None:
        return None
    return Sample(old.at, new.at, Amounts(cores, new.memory_bytes))


def from_agents(
    poller: Poller, subscriber: Subscriber, server: Server, master: MesosClient, tasks: list[Task]
) -> TaskReadings:
    period = server.settings.period
    too_old = stale_after(period)
    feeds: dict[str, Feed[_Executors]] = {}
    for agent in sorted({task.slave_id for task in tasks if task.slave_id}):
        fetch = partial(_fetch_executors, master, agent, too_old)
        feeds[agent] = poller.follow(subscriber, ("executors", server.name, agent), fetch, period)
        # A LoadScaler is reconciled every few seconds anyway, and may span hundreds of agents.
        subscriber.filter(feeds[agent].topic, lambda: False)
    found = {task.id: _readings(feeds[task.slave_id], task) for task in tasks if task.slave_id}
    error = next((feed.error for feed in feeds.values() if feed.error), None)
    return TaskReadings(found, too_old, error)


def _readings(feed: Feed[_Executors], task: Task) -> Sequence[ContainerSample]:
    executors = feed.value or {}
    # Mesos names its own executors after the task. Marathon names an app's custom one.
    return executors.get(task.id) or executors.get(f"marathon-{task.id}", ())


async def _fetch_executors(
    master: MesosClient, agent: str, too_old: float, last: _Executors | None
) -> _Executors:
    executors = {}
    for name, new in (await master.figures(agent)).items():
        # An answer may come twice, and an agent's clock may be set back.
        earlier = [each for each in (last or {}).get(name, ()) if each.at < new.at]
        executors[name] = latest_span([*earlier, new], too_old)
    return executors


def from_monasca(
    poller: Poller, subscriber: Subscriber, server: Server, spec: MarathonApp, tasks: Sequence[Task]
) -> TaskReadings:
    settings, given = server.settings, spec.usage.dimensions or {}
    too_old = stale_after(max(settings.period, settings.sample_period))
    filters = [given] if given else _by_name([spec.name, *(task.id for task in tasks)])
    feed: Feed[_Containers] = poller.follow(
        subscriber,
        ("containers", server.name, spec.connection, spec.name, *given.items()),
        partial(_fetch_containers, monasca_for(server), filters, too_old + settings.sample_period),
        settings.period,
    )
    subscriber.filter(feed.topic, lambda: False)
    if feed.value is None:
        return TaskReadings({}, too_old, feed.error)
    matched, problem = _match_series(feed.value.keys(), tasks)
    found = {task: feed.value[key] for task, key in matched.items()}
    return TaskReadings(found, too_old, feed.error or problem)


def _by_name(names: Sequence[str]) -> list[Dimensions]:
    size = max(1, CHARACTERS_PER_QUERY // max(len(quote(f"{name}|", safe="")) for name in names))
    return [{"name": tuple(names[first : first + size])} for first in range(0, len(names), size)]


async def _fetch_containers(
    monasca: MonascaClient, filters: Sequence[Dimensions], span: float, _: _Containers | None
) -> _Containers:
    since, containers = time.time() - span, {}
    for dimensions in filters:
        user, system, memory = [
            await monasca.history(metric, dimensions, since)
            for metric in (USER_TIME, SYSTEM_TIME, RESIDENT_MEMORY)
        ]
        for key in user.keys() | memory.keys():
            rounds = _whole_rounds(user.get(key, ()), system.get(key, ()), memory.get(key, ()))
            containers[key] = latest_span(rounds, span)
    return containers


def _whole_rounds(
    user: Sequence[Point], system: Sequence[Point], memory: Sequence[Point]
) -> list[ContainerSample]:
    """Join the three series. They are not stored at once, so the newest round may be partial."""
    rounds = []
    for at, _ in user or memory:
        found = [value_in_same_round(points, at) for points in (user, system, memory)]
        if sum(value is not None for value in found) == sum(map(bool, (user, system, memory))):
            in_user, in_system, resident = found
            ticks = None if in_user is None or in_system is None else in_user + in_system
            rounds.append(ContainerSample(at, ticks and ticks / TICKS_PER_SECOND, resident))
    return rounds


def _match_series(
    series: Collection[SeriesKey], tasks: Sequence[Task]
) -> tuple[dict[str, SeriesKey], str | None]:
    """Find each task's series, and say why if that fails for some.

    A series is a task's if it alone has the task's id as a dimension. Where no series names a
    task, it is the task's if they are the only series and the only task on their host.
    """
    by_value: defaultdict[str, set[SeriesKey]] = defaultdict(set)
    by_host: defaultdict[str | None, set[SeriesKey]] = defaultdict(set)
    for key in series:
        for dimension, value in key:
            by_value[value].add(key)
            if dimension == "hostname":
                by_host[value].add(key)
    if any(task.id in by_value for task in tasks):
        candidates = {task.id: by_value[task.id] for task in tasks}
        is_unclear = any(len(keys) > 1 for keys in candidates.values())
    else:
        neighbours = Counter(task.host for task in tasks)
        candidates = {task.id: by_host[task.host] for task in tasks if neighbours[task.host] == 1}
        is_unclear = len(candidates) < len(tasks) or any(len(k) > 1 for k in candidates.values())
    matched = {task: min(keys) for task, keys in candidates.items() if len(keys) == 1}
    if tasks and not series:
        return matched, f"Monasca has no recent series of the app's containers; {_ADVICE}"
    if is_unclear or (tasks and not matched):
        return matched, f"Monasca's series cannot be matched to the app's tasks; {_ADVICE}"
    return matched, None
