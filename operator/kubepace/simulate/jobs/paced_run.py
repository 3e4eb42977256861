"""One paced job on the simulated cluster: its request, its speed and its end.

Its request is its pacer's, unless the planner's order overrules that. A job whose memory request is
below its peak is killed half way through its work.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate

from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.planner.policy.model import Order
from kubepace.simulate.jobs.cluster import Cluster, Contention, Gang
from kubepace.simulate.jobs.model import MILLI
from kubepace.simulate.jobs.pacers import SAMPLE_PERIOD, Pacer


class PacedRun:
    """A paced job, from its arrival until it ends or is killed."""

    def __init__(
        self,
        cluster: Cluster,
        contention: Contention,
        gang: Gang,
        pacer: Pacer,
        end: Callable[[], None],
    ) -> None:
        self._cluster, self._contention, self._end = cluster, contention, end
        self.gang, self.pacer, job = gang, pacer, gang.job
        self.desired, self.decided_at = pacer.desired(None, 0.0, cluster.now), cluster.now
        self.is_planned = False
        self.order: Order | None = None
        self.on_decision: Callable[[], None] = lambda: None
        self._began = self._counted_at = self._next_decision = math.inf
        self._done = self._speed = 0.0
        self._uses, self._phase = job.phases or (job.use,), 0
        seconds = job.run_time / len(self._uses)
        self._phase_ends = [*accumulate(use * seconds for use in self._uses[:-1]), math.inf]
        self._shared: tuple[int, int] | None = None
        """The request and the phase that its share of its machines was last worked out for."""
        self._generation = 0
        """A count of the events scheduled, by which all but the last are ignored."""
        self._is_shrinking = False

    @property
    def size(self) -> int:
        """The millicores that each task should request."""
        order, demand = self.order, self.pacer.demand
        cores = self.desired
        if order and order.cpu and demand:
            # Only the size that a pod is released with is sure to fit on its node.
            is_first = order.releases and self.gang.unplaced
            cores = order.cpu if is_first else max(order.cpu, demand.floor)
        return max(round(cores * MILLI), 1)

    @property
    def is_hurried(self) -> bool:
        """Whether it runs at `cpu.max` so that a machine can sleep, which its limit would delay."""
        is_limited = self.gang.job.limit < self.pacer.spec.most
        return is_limited and any(node.runs_at_max for node in self.gang.places)

    def size_again(self) -> None:
        """Choose the first size again, for a job that has waited."""
        if (now := self._cluster.now) > self.decided_at:
            self.desired, self.decided_at = self.pacer.desired(None, 0.0, now), now

    def follow(self, order: Order | None) -> None:
        """Take a new order from the planner."""
        self.order = order
        if self.gang.unplaced:
            self.shrink_while_pending()
        elif self._cluster.now <= self._began:
            self._cluster.resize(self.gang, self.size)
        elif self.size != (before := self.gang.size.cpu):
            self._count_work()
            self._resize()
            if self.gang.size.cpu != before:
                self.pacer.settle(self.gang.size.cpu / MILLI, self._done, self._cluster.now)
            self._schedule()

    def shrink_while_pending(self) -> None:
        """Halve a pod that fits nowhere every few seconds, as the operator does."""
        if self._is_shrinking or self.gang.size.cpu <= self._least_while_pending():
            return

        def halve() -> None:
            self._is_shrinking = False
            if self.gang.unplaced:
                self.size_again()
                size = max(self.gang.size.cpu // 2, self._least_while_pending())
                self._cluster.resize(self.gang, min(size, self.gang.size.cpu))
                self.shrink_while_pending()

        self._is_shrinking = True
        self._cluster.at(self._cluster.now + PARAMETERS.scheduler_seconds, halve)

    def start(self) -> None:
        """Begin to work, now that all its tasks have a place."""
        self._began = self._counted_at = self._cluster.now + self.gang.job.startup
        self._cluster.at(self._began, partial(self._decide, self._generation))

    def repace(self) -> None:
        if self._cluster.now >= self._began:
            self._decide(self._generation)

    def update_speed(self) -> None:
        """Go on at the speed that its neighbours now leave it."""
        if (speed := self._contention.speed(self.gang)) != self._speed:
            self._count_work()
            self._speed = speed
            self._schedule()

    def _least_while_pending(self) -> int:
        gang, order, demand = self.gang, self.order, self.pacer.demand
        if demand is None:
            return gang.size.cpu
        least = max(demand.floor, (order and order.releases and order.cpu) or 0.0)
        planned = min(round(least * MILLI), gang.job.size.cpu) if self.is_planned else 0
        return max(planned, round(self.pacer.spec.least * MILLI))

    def _decide(self, generation: int, within: float = math.inf) -> None:
        if generation != self._generation:
            return
        gang, pacer, now = self.gang, self.pacer, self._cluster.now
        self._count_work()
        self.desired, self.decided_at = pacer.desired(gang.size.cpu / MILLI, self._done, now), now
        if self.is_hurried:
            self.desired = pacer.spec.most
        self._resize()
        pause = pacer.settle(gang.size.cpu / MILLI, self._done, now)
        self._next_decision = now + min(pause, within)
        self._schedule()
        self.on_decision()

    def _resize(self) -> None:
        self._cluster.resize(self.gang, self.size)
        self._share()

    def _share(self) -> None:
        gang = self.gang
        if self._shared != (gang.size.cpu, self._phase):
            self._shared = gang.size.cpu, self._phase
            limit = self.pacer.limit(gang.size.cpu / MILLI)
            self._contention.set_demand(gang, gang.job.speed(limit, self._uses[self._phase]))
            self._speed = self._contention.speed(gang)

    def _count_work(self) -> None:
        self._done += self._speed * (self._cluster.now - self._counted_at)
        self._counted_at = self._cluster.now

    @property
    def _last_work(self) -> float:
        return self.gang.job.work / (2 if self.gang.lacks_memory else 1)

    def _schedule(self) -> None:
        self._generation += 1
        work = min(self._phase_ends[self._phase], self._last_work)
        end = self._counted_at + max(work - self._done, 0.0) / self._speed
        event = self._end_phase if end <= self._next_decision else self._decide
        self._cluster.at(min(end, self._next_decision), partial(event, self._generation))

    def _end_phase(self, generation: int) -> None:
        if generation != self._generation:
            return
        if self._phase_ends[self._phase] >= self._last_work:
            self._end()
            return
        self._count_work()
        self._phase += 1
        self._share()
        before, use = self._uses[self._phase - 1 : self._phase + 1]
        change = PARAMETERS.usage_change_share * max(before, self.gang.size.cpu / MILLI)
        if abs(use - before) > change:
            # A change in use wakes the operator, and the next samples show the new rate.
            self._decide(generation, within=2 * SAMPLE_PERIOD)
        else:
            self._schedule()
