"""The Marathon target, which reads an app's use and scales it without restarting any task.

Going up is a `PATCH` of `instances`. Going down kills the unready and then the idlest tasks with
`scale=true`, or is a `PATCH` if too few tasks exist. Marathon has no compare-and-set, so the count
is read again just before the call, and a change between the two is not noticed.

An app has no UID. One that is deleted and created again counts as new only if it was seen missing.
Otherwise its count is taken for another writer's.

Memory is the resident set. Each Mesos agent has its own poll. monasca-agent's Docker check knows
containers and hosts but no tasks, so its series are matched to tasks by their dimensions.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote
from weakref import WeakKeyDictionary, WeakValueDictionary

from kubepace.api.loadscaler import LoadScaler, LoadScalerSpec, MarathonApp
from kubepace.api.units import format_time
from kubepace.clients.connections import Connections, Server
from kubepace.clients.marathon import REFUSALS, App, AppLookup, MarathonClient, Task
from kubepace.clients.mesos import (
    USAGE_TYPES,
    ContainerSample,
    MesosClient,
    MesosClients,
    stale_after,
)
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
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.loadscaler.policy.snapshot import (
    TARGET_NOT_FOUND,
    Amounts,
    Fleet,
    Replica,
    Rescale,
    Sample,
    TargetView,
)
from kubepace.loadscaler.targets import latest_span
from kubepace.reconcile.polled_targets import ConcurrencyLimit, current_view

_Executors = Mapping[str, Sequence[ContainerSample]]
_ADVICE = (
    "name each container after its task's id, or run one task on a host"
    " and pick out the app's containers with usage.dimensions"
)
_Containers = Mapping[SeriesKey, Sequence[ContainerSample]]
# Kill-and-scale is sure to count these. Of unreachable tasks it counts only some.
_REMOVABLE = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING")
MEBIBYTE = 2**20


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


class MarathonAppTarget:
    """The `ScaledTarget` for Marathon apps."""

    def __init__(self, connections: Connections, poller: Poller, masters: MesosClients) -> None:
        self._connections, self._poller, self._masters = connections, poller, masters
        self._limit = ConcurrencyLimit()
        # These are weak, so that an app is forgotten when its poll stops.
        self._feeds: WeakValueDictionary[str, Feed[AppLookup]] = WeakValueDictionary()
        self._readiness: WeakKeyDictionary[Feed[AppLookup], TaskReadiness] = WeakKeyDictionary()

    async def observe(self, scaler: LoadScaler, subscriber: Subscriber, now: float) -> TargetView:
        spec, marathon, source = self._connect(scaler)
        feed = self._follow(subscriber, marathon, spec, scaler.spec.target_name)
        lookup, read_at = current_view(feed, now)
        app = _require_found(lookup, spec)
        readiness = self._readiness.setdefault(feed, TaskReadiness())
        readiness.update(app, read_at)
        running = [task for task in app.tasks if task.started_at]
        if source.settings.type == "mesos":
            master = self._masters.of(source)
            usage = from_agents(self._poller, subscriber, source, master, running)
        else:
            usage = from_monasca(self._poller, subscriber, source, spec, running)
        return _view(scaler.spec, app, read_at, readiness, usage)

    async def rescale(self, scaler: LoadScaler, change: Rescale) -> None:
        spec, marathon, _ = self._connect(scaler)
        if change.uid != scaler.spec.target_name:
            raise NotSentError("the target has changed since it was last seen")
        feed = self._feeds.get(change.uid)
        readiness = self._readiness.setdefault(feed, TaskReadiness()) if feed else TaskReadiness()
        try:
            async with self._limit.take(marathon.server):
                await _rescale(marathon, spec, readiness, change)
        finally:
            if feed:
                feed.poll_soon()

    def _connect(self, scaler: LoadScaler) -> tuple[MarathonApp, MarathonClient, Server]:
        spec, namespace = scaler.spec.marathon, scaler.metadata.namespace
        assert spec is not None
        server = self._connections.for_job(
            spec.connection, "marathon", namespace, spec.name, create=False
        )
        source = self._connections.for_tenant(spec.usage.connection, USAGE_TYPES, namespace)
        return spec, MarathonClient(server), source

    def _follow(
        self, subscriber: Subscriber, marathon: MarathonClient, spec: MarathonApp, uid: str
    ) -> Feed[AppLookup]:
        feed: Feed[AppLookup] = self._poller.follow(
            subscriber,
            ("scaled app", uid),
            lambda _: marathon.find(spec.name, with_readiness=True),
            marathon.server.settings.period,
        )
        self._feeds[uid] = feed
        seen = _significant(feed)
        subscriber.filter(feed.topic, lambda: _significant(feed) != seen)
        return feed


class TaskReadiness:
    """What Marathon does not show of an app's tasks: when each was last unready or was killed."""

    def __init__(self) -> None:
        self.killed: set[str] = set()
        """The tasks that we killed, which show as running unless `task_killing` is enabled."""
        self._unready_at: dict[str, float] = {}

    def update(self, app: App, read_at: float) -> None:
        present = {task.id for task in app.tasks}
        self.killed &= present
        self._unready_at = {task: at for task, at in self._unready_at.items() if task in present}
        self._unready_at |= {task.id: read_at for task in self.unready(app)}

    def removable(self, app: App) -> list[Task]:
        return [t for t in app.tasks if t.state in _REMOVABLE and t.id not in self.killed]

    def unready(self, app: App) -> list[Task]:
        return [task for task in self.removable(app) if not _is_ready(app, task)]

    def ready_since(self, task: Task) -> float:
        return max(task.started_at or 0.0, self._unready_at.get(task.id, 0.0))


def _view(
    spec: LoadScalerSpec, app: App, read_at: float, readiness: TaskReadiness, usage: TaskReadings
) -> TargetView:
    allocation = _allocation(app, spec)

    def replica(task: Task) -> Replica:
        since = readiness.ready_since(task)
        readings = [each for each in usage.by_task.get(task.id, ()) if each.at >= since]
        return Replica(task.id, allocation, sample_of(readings, usage.stale_after))

    replicas = tuple(replica(task) for task in readiness.removable(app) if _is_ready(app, task))
    # Kill-and-scale cannot name an instance that has no task yet.
    expendable = max(0, min(app.instances - len(replicas), len(readiness.unready(app))))
    version = f" (app version {format_time(app.version)})" if app.version else ""
    locks = (f"Marathon's deployment {each.id} holds the app's lock" for each in app.deployments)
    return TargetView(
        uid=spec.target_name,
        fleet=Fleet(app.instances, replicas, usage.stale_after, expendable),
        read_at=read_at,
        chooses_replica=True,
        writer=f"a Marathon client{version}",
        metrics_error=usage.error or _missing_metric(replicas, spec),
        busy_with=next(locks, None),
    )


def _allocation(app: App, spec: LoadScalerSpec) -> Amounts:
    needs = (("cpus", app.cpus, spec.uses_cpu), ("mem", app.mem, spec.uses_memory))
    for field, amount, is_needed in needs:
        if is_needed and not amount:
            message = f"App {app.id} asks for no {field}, so its use has no percentage"
            raise TerminalError("NoRequests", message)
    return Amounts(app.cpus or None, app.mem * MEBIBYTE if app.mem else None)


def _missing_metric(replicas: tuple[Replica, ...], spec: LoadScalerSpec) -> str | None:
    for name, used in ((each.name, each.sample.used) for each in replicas if each.sample):
        if spec.uses_cpu and used.cores is None:
            return f"no CPU time is reported for task {name}"
        if spec.uses_memory and used.memory_bytes is None:
            return f"no memory use is reported for task {name}"
    return None


def _is_ready(app: App, task: Task) -> bool:
    passed = sum(bool(result and result.alive) for result in task.health_check_results)
    return task.is_running and passed >= len(app.health_checks) and _passes_readiness(app, task)


def _passes_readiness(app: App, task: Task) -> bool:
    """Marathon checks only the tasks that a deployment starts, and only while that lasts."""
    if not (app.readiness_checks and app.deployments):
        return True
    results = [each.ready for each in app.readiness_check_results if each.task_id == task.id]
    return all(results) if results else task.version != app.version


async def _rescale(
    marathon: MarathonClient, spec: MarathonApp, readiness: TaskReadiness, change: Rescale
) -> None:
    try:
        app = _require_found(await marathon.find(spec.name, with_readiness=True), spec)
    except TransientError as error:
        raise NotSentError(str(error)) from None
    if app.instances != change.previous:
        raise NotSentError(f"app /{spec.name} now asks for {app.instances} instances")
    if leaving := _leaving(app, readiness, change):
        reply = await marathon.kill_and_scale(leaving)
    else:
        reply = await marathon.patch(spec.name, {"instances": change.count})
    if reply.status in REFUSALS:
        raise NotSentError(f"Marathon answered {reply.status}: {reply.message}")
    readiness.killed.update(leaving)


def _leaving(app: App, readiness: TaskReadiness, change: Rescale) -> list[str]:
    """Choose as many tasks as the count falls by, or none if it is to be set as a number."""
    fewer = change.previous - change.count
    removable = {task.id for task in readiness.removable(app)}
    if gone := [task for task in change.remove if task not in removable]:
        raise NotSentError(f"task {gone[0]} has ended since it was chosen")
    # Instances that have no task yet cannot be named.
    if not 0 < fewer <= len(removable):
        return []
    unready = [task.id for task in readiness.unready(app) if task.id not in change.remove]
    leaving = list(dict.fromkeys([*unready, *change.remove]))[:fewer]
    if len(leaving) < fewer:
        raise NotSentError("a task that was to go first has become ready, or has ended")
    return leaving


def _significant(feed: Feed[AppLookup]) -> object:
    return feed.is_waiting, feed.error, feed.value and feed.value.app


def _require_found(lookup: AppLookup, spec: MarathonApp) -> App:
    if lookup.app is None:
        message = f"Connection {spec.connection!r} has no app /{spec.name}"
        raise TerminalError(TARGET_NOT_FOUND, message)
    return lookup.app
