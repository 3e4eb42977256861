"""The gate releaser, which lifts the gates that no DeadlineJob has lifted in time.

A DeadlineJob releases its own pods a second before their time, so this seldom acts. It runs on the
leader with its own watch of unscheduled pods, and depends on no plan and no cluster-wide right.
Any instance releases any overdue pod that it sees: the patch names the pod's version, so of two
releases only one succeeds.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import HOLD_REASON_ANNOTATION, RELEASE_CAUSE_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.api.units import format_time, parse_time
from kubepace.common import metrics
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.restorer import PodOwners, is_paced
from kubepace.kube.client import PODS, ApiError, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import namespace_of
from kubepace.kube.reflector import Reflector
from kubepace.planner.index import PlanIndex
from kubepace.planner.policy.gate import Cause, has_gate, is_waiting, release_by
from kubepace.planner.release import UNSCHEDULED, release_pod, subject_of, trimmed
from kubepace.reconcile.lease import ReleaseSwitch
from kubepace.reconcile.manager import Manager, UntilLeading, run_worker
from kubepace.reconcile.queue import WorkQueue

logger = logging.getLogger(__name__)

WORKERS = 8
# Timers stop while a machine is suspended, so the clock is read this often instead.
CHECK_SECONDS = 0.5
SEARCH_SECONDS = 3.0
# A new pod gets this long for its DeadlineJob to be made, perhaps by another instance.
ADOPTION_SECONDS = 5.0
# The instance that has a pod's DeadlineJob sees its end at once, so others need seldom ask.
ASK_AGAIN_SECONDS = 600.0
BY_ITS_JOB = "DeadlineJob"
_STATES = ("held", "new", "overdue")

for _cause in (BY_ITS_JOB, *Cause):
    metrics.POD_RELEASES.labels(_cause)


@dataclass(slots=True)
class GatedPod:
    """One version of a gated pod."""

    body: Json
    release_by: float
    is_held: bool
    is_settled: bool = False
    """Whether this version needs nothing more, although the watch has not said so yet."""
    why_unwanted: str | None = None
    """Why to release it early, if the API server confirms that it has no DeadlineJob."""
    asked_at: float = -math.inf
    was_refused: bool = False

    def state(self, now: float) -> str:
        return "overdue" if now >= self.release_by else "held" if self.is_held else "new"


class GatedPods:
    """The watch of one namespace, or of all. It calls back when a gate has been lifted."""

    def __init__(
        self, kube: KubeClient, namespace: str, on_released: Callable[[Json], None]
    ) -> None:
        self.by_uid: dict[str, GatedPod] = {}
        self.reflector = Reflector(kube, PODS.path(namespace), UNSCHEDULED, self)
        self._on_released, self._was_refused = on_released, False

    async def run(self) -> None:
        await self.reflector.run(self._warn_if_refused, catch_all=True)

    def put(self, pod: Json, /, *, deleted: bool) -> None:
        meta = pod["metadata"]
        was_gated = self.by_uid.pop(meta["uid"], None)
        if is_waiting(pod) and not deleted:
            is_held = HOLD_REASON_ANNOTATION in meta.get("annotations", ())
            self.by_uid[meta["uid"]] = GatedPod(trimmed(pod), release_by(pod), is_held)
        elif was_gated and not has_gate(pod["spec"]):
            self._on_released(pod)

    def retain(self, uids: Set[str], _: str, /) -> None:
        self.by_uid = {uid: pod for uid, pod in self.by_uid.items() if uid in uids}

    def _warn_if_refused(self, error: TransientError) -> None:
        if isinstance(error, ApiError) and error.code == 403 and not self._was_refused:
            self._was_refused = True
            logger.warning("Overdue pods cannot be released until this is fixed: %s", error)


class GateReleaser:
    """The leader's loop over gated pods, which also reports the planner's metrics."""

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        settings: Settings,
        manager: Manager,
        plans: PlanIndex,
        switch: ReleaseSwitch,
    ) -> None:
        self._kube, self._events, self._namespaces = kube, events, settings.namespaces
        self._manager, self._plans, self._switch = manager, plans, switch
        self._watches: dict[str, GatedPods] = {}
        self._lost_lease = asyncio.Event()
        self._subscriber = Subscriber(lambda: None)

    def stand_down(self) -> None:
        self._lost_lease.set()

    def export_metrics(self, is_leading: Callable[[], bool]) -> None:
        """Feed the gauges. They are 0 on a standby, so that a sum over replicas is right."""

        def count(state: str) -> int:
            now = time.time()
            return sum(pod.state(now) == state for _, pod in self._pods()) if is_leading() else 0

        def next_release() -> float:
            is_known = is_leading() and any(w.reflector.synced_at for w in self._watches.values())
            times = (pod.release_by for _, pod in self._pods())
            return min(times, default=math.inf) if is_known else 0.0

        def is_planning() -> bool:
            planner = self._plans.read(self._subscriber)
            return is_leading() and not (planner.is_failing or self._why_nothing_is_held())

        for state in _STATES:
            metrics.GATED_PODS.labels(state).set_function(partial(count, state))
        metrics.NEXT_RELEASE.set_function(next_release)
        metrics.PLANNING.set_function(is_planning)

    async def run(self, until_leading: UntilLeading) -> None:
        while True:
            await until_leading()
            self._lost_lease.clear()
            try:
                await self._serve(until_leading)
            finally:
                self._watches = {}

    async def _serve(self, until_leading: UntilLeading) -> None:
        queue: WorkQueue[str] = WorkQueue(lambda key: key.partition("/")[0], WORKERS)
        self._watches = {
            each: GatedPods(self._kube, each, self._count) for each in self._namespaces or [""]
        }
        work = [run_worker(queue, until_leading, self._reconcile) for _ in range(WORKERS)]
        work += [self._queue_overdue(queue), self._queue_unwanted(queue)]
        work += [each.run() for each in self._watches.values()]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            await self._lost_lease.wait()
            for task in tasks:
                task.cancel()

    def _pods(self) -> Iterator[tuple[str, GatedPod]]:
        for watch in self._watches.values():
            for uid, pod in watch.by_uid.items():
                if not pod.is_settled:
                    yield f"{namespace_of(pod.body)}/{uid}", pod

    async def _queue_overdue(self, queue: WorkQueue[str]) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            now = time.time()
            for key, pod in self._pods():
                if now >= pod.release_by:
                    queue.wake(key)

    async def _queue_unwanted(self, queue: WorkQueue[str]) -> None:
        """Queue the pods that wait for nothing, as far as the cache of DeadlineJobs tells."""
        while True:
            await asyncio.sleep(SEARCH_SECONDS)
            now, why_off = time.time(), self._why_nothing_is_held()
            pods = [
                (key, pod)
                for key, pod in self._pods()
                if pod.is_held or (why_off and _age(pod.body, now) > ADOPTION_SECONDS)
            ]
            owners = PodOwners(self._manager.bodies(DEADLINE_JOB.plural) if pods else ())
            for key, pod in pods:
                if owners.of(pod.body):
                    pod.asked_at = -math.inf
                elif now - pod.asked_at > ASK_AGAIN_SECONDS:
                    gone = "the DeadlineJob that held it has been deleted or has finished"
                    pod.why_unwanted = gone if pod.is_held else f"it has no DeadlineJob. {why_off}"
                    queue.wake(key)

    def _why_nothing_is_held(self) -> str | None:
        why = self._switch.read(self._subscriber) or self._plans.why_off
        return why.message if why else None

    async def _reconcile(self, key: str) -> None:
        namespace, _, uid = key.partition("/")
        watch = self._watches.get("") or self._watches[namespace]
        if (pod := watch.by_uid.get(uid)) is None or pod.is_settled:
            return
        if time.time() >= pod.release_by:
            await self._release(pod, Cause.OVERDUE, _why_overdue(pod))
        elif why := pod.why_unwanted:
            # A failure here must not make the pod back off past its time.
            with suppress(TransientError):
                if not await is_paced(self._kube, pod.body):
                    await self._release(pod, Cause.NO_DEADLINE_JOB, why)
                pod.why_unwanted, pod.asked_at = None, time.time()

    async def _release(self, pod: GatedPod, cause: Cause, why: str) -> None:
        try:
            is_released = await release_pod(self._kube, pod.body, cause)
        except ApiError as error:
            if error.is_refusal and not pod.was_refused:
                pod.was_refused = True
                refusal = Reason("GateRefused", f"The pod cannot be released: {error}")
                self._events.post_once(subject_of(pod.body), refusal, refusal.reason, warning=True)
            raise
        pod.is_settled = True
        if is_released:
            what = Reason(cause, f"The pod is released with no plan, since {why}")
            self._events.post_once(
                subject_of(pod.body), what, cause, warning=cause is Cause.OVERDUE
            )

    def _count(self, pod: Json) -> None:
        """Count a release that the watch has seen, whichever process made it."""
        written = pod["metadata"].get("annotations", {}).get(RELEASE_CAUSE_ANNOTATION)
        metrics.POD_RELEASES.labels(written if written in tuple(Cause) else BY_ITS_JOB).inc()
        if written == Cause.SAFEGUARD:
            # The safeguard has no right to post Events.
            why = Reason(
                written, "The pod was overdue, so `kubepace release --overdue` released it"
            )
            self._events.post_once(subject_of(pod), why, written, warning=True)


def _age(pod: Json, now: float) -> float:
    return now - parse_time(pod["metadata"]["creationTimestamp"])


def _why_overdue(pod: GatedPod) -> str:
    due = format_time(pod.release_by)
    if pod.is_held:
        return f"its DeadlineJob had not released it by its latest start, {due}"
    return (
        f"no DeadlineJob had held or released it by {due}. Check the label kubepace.io/paced and"
        " the Events of its Job, or remove the gate kubepace.io/plan from its template"
    )
