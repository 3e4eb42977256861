"""Scales a Marathon app, by a single call that restarts none of its tasks.

Going up is a `PATCH` of `instances`. Going down kills the unready and then the idlest tasks with
`scale=true`, or is a `PATCH` if too few tasks exist. Marathon has no compare-and-set, so the count
is read again just before the call, and a change between the two is not noticed.

An app has no UID. One that is deleted and created again counts as new only if it was seen missing.
Otherwise its count is taken for another writer's.
"""

from weakref import WeakKeyDictionary, WeakValueDictionary

from kubepace.api.loadscaler import LoadScaler, LoadScalerSpec, MarathonApp
from kubepace.api.units import format_time
from kubepace.clients.connections import Connections, Server
from kubepace.clients.marathon import REFUSALS, App, AppLookup, MarathonClient, Task
from kubepace.clients.mesos import USAGE_TYPES, MesosClients
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.loadscaler.policy.snapshot import (
    TARGET_NOT_FOUND,
    Amounts,
    Fleet,
    Replica,
    Rescale,
    TargetView,
)
from kubepace.loadscaler.targets.marathon_usage import (
    TaskReadings,
    from_agents,
    from_monasca,
    sample_of,
)
from kubepace.reconcile.polled_targets import ConcurrencyLimit, current_view

# Kill-and-scale is sure to count these. Of unreachable tasks it counts only some.
_REMOVABLE = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING")
MEBIBYTE = 2**20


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
