"""The planner's loop, which runs on the leader, and its check of rights, which runs everywhere.

A plan is made in a thread, at once when a pod waits for one and otherwise every few seconds. The
pauses grow with the time that a plan takes, so that a large cluster leaves time for other work.
While no node or pod changes and none waits, only the forecasts drift, so a plan stands longer.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress

from kubepace.api.resource import Mode, Reason
from kubepace.api.settings import Settings
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.common.metrics import RECONCILES
from kubepace.kube.access import Permission, has_permission
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.planner.index import PlanIndex
from kubepace.planner.observer import ClusterObserver
from kubepace.planner.policy.model import Plan, Snapshot, State
from kubepace.planner.policy.parameters import PARAMETERS
from kubepace.planner.policy.plan import plan
from kubepace.reconcile.manager import UntilLeading
from kubepace.reconcile.operator_mode import OVERRIDE
from kubepace.scheduling.fit import HOSTNAME

logger = logging.getLogger(__name__)

PERIOD, IDLE_PERIOD, RIGHTS_PERIOD = 3.0, 60.0, 60.0
# A job can hear of its pod before the planner's watch does, so an urgent plan is repeated soon.
FOLLOW_UP, SHORTEST_PAUSE = 0.3, 0.05
PERIOD_PER_PLAN_SECOND = 20.0
# In a burst, the pods that arrive during this pause share the next plan.
PAUSE_PER_PLAN_SECOND, LONGEST_PAUSE = 20.0, 1.5
FOR_THE_PLANNER = [
    Permission(verb, "", kind) for kind in ("pods", "nodes") for verb in ("list", "watch")
]
QUIET_PERIOD_PER_CPU_SECOND, LONGEST_QUIET_PERIOD = 200.0, 120.0
DISABLED = Reason("NotPlanned", "The planner is switched off, so each pod starts at once")
RECOMMENDS = Reason("NotPlanned", f"{OVERRIDE.message}, so each pod starts at once")
NO_RIGHTS = Reason(
    "NotPlanned",
    "The operator may not list and watch all pods and nodes, so it paces each job alone, and"
    " neither steers nor holds a pod",
)


class PlannerController:
    """The loop that turns the posted demands into orders."""

    def __init__(
        self, kube: KubeClient, informers: Informers, index: PlanIndex, settings: Settings
    ) -> None:
        self._kube, self._index, self._settings = kube, index, settings.planner
        self._observer = ClusterObserver(kube, informers, settings)
        self._state, self._is_leading = State(), False
        self._failure: str | None = None
        self._stands_until = 0.0
        """The monotonic time until which the last plan will do, if the cluster stays quiet."""
        self._mode, self._knows_rights = settings.mode, False

    def stand_down(self) -> None:
        self._is_leading = False
        self._index.is_urgent.set()

    async def check_rights(self) -> None:
        """Set the index's `why_off`. A check that fails leaves the last answer."""
        why_off: Reason | None = RECOMMENDS if self._settings.enabled else DISABLED
        if self._settings.enabled and self._mode is Mode.ENFORCE:
            asking = (has_permission(self._kube, each) for each in FOR_THE_PLANNER)
            try:
                answers = await asyncio.gather(*asking)
            except TransientError as error:
                logger.debug("The planner's rights are unknown: %s", error)
                return
            why_off = None if all(answers) else NO_RIGHTS
        if why_off == NO_RIGHTS != self._index.why_off:
            logger.warning("%s", NO_RIGHTS.message)
        self._index.why_off, self._knows_rights = why_off, True

    async def follow_rights(self) -> None:
        while True:
            await asyncio.sleep(RIGHTS_PERIOD if self._knows_rights else PERIOD)
            await self.check_rights()

    async def run(self, until_leading: UntilLeading) -> None:
        while True:
            await until_leading()
            self._is_leading, self._state = True, State()
            self._index.reset()
            try:
                await self._serve()
            finally:
                self._observer.close()
                self._index.reset()

    async def _serve(self) -> None:
        index, has_planned, period = self._index, False, PERIOD
        while True:
            # Python 3.11's `wait_for` loses a cancellation that comes as the event is set.
            with suppress(TimeoutError):
                async with asyncio.timeout(period):
                    await index.is_urgent.wait()
            was_urgent = index.is_urgent.is_set()
            index.is_urgent.clear()
            if not self._is_leading:
                return
            # An operator that paces no pod need not watch them all.
            if index.why_off or not (has_planned or index.demands()):
                self._observer.close()
                if has_planned:
                    index.reset()
                has_planned, period = False, PERIOD
                continue
            if has_planned and not was_urgent and await self._last_plan_stands():
                period = max(period, PERIOD)
                continue
            has_planned, took = True, await self._timed_plan()
            pause = min(PAUSE_PER_PLAN_SECOND * took, LONGEST_PAUSE)
            await asyncio.sleep(max(pause, took, SHORTEST_PAUSE))
            period = max(PERIOD, PERIOD_PER_PLAN_SECOND * took) if index.demands() else IDLE_PERIOD
            due = min((pod.latest_start for pod in index.held), default=math.inf)
            period = min(period, max(due - PARAMETERS.release_lead - time.time(), 1.0))
            period = FOLLOW_UP if was_urgent else period

    async def _last_plan_stands(self) -> bool:
        if self._failure or self._index.is_taking_over or time.monotonic() >= self._stands_until:
            return False
        try:
            await self._observer.observe(self._index.demands())
        except Exception:
            # The plan that follows meets the same failure, and reports it.
            return False
        return self._observer.is_quiet

    async def _timed_plan(self) -> float:
        began, failure = time.monotonic(), None
        try:
            take_snapshot = await self._observer.observe(self._index.demands())
            began = time.monotonic()
            planned, hostnames, cpu_seconds = await asyncio.to_thread(
                self._plan, take_snapshot, time.time()
            )
            stands_for = min(QUIET_PERIOD_PER_CPU_SECOND * cpu_seconds, LONGEST_QUIET_PERIOD)
            self._stands_until = time.monotonic() + stands_for
            self._state = planned.state
            self._index.publish(planned, hostnames, time.time())
        except (TransientError, TerminalError) as error:
            failure = describe(error)
            if failure != self._failure:
                logger.warning("Nothing is planned for now: %s", failure)
        except Exception as error:
            # Whatever is wrong with one plan, pods must go on being released.
            failure = describe(error)
            if failure != self._failure:
                logger.exception("A plan failed")
        if failure:
            self._index.mark_failing()
        self._failure, took = failure, time.monotonic() - began
        RECONCILES.labels("Planner", "error" if failure else "ok").observe(took)
        return 0.0 if failure else took

    def _plan(
        self, take_snapshot: Callable[[], Snapshot], now: float
    ) -> tuple[Plan, dict[str, str], float]:
        began, snapshot = time.thread_time(), take_snapshot()
        steered = snapshot.nodes if self._settings.steering else ()
        labels = ((node.name, node.capacity.labels.get(HOSTNAME)) for node in steered)
        hostnames = {name: label for name, label in labels if label}
        return plan(snapshot, self._state, now), hostnames, time.thread_time() - began
