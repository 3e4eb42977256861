"""The index through which DeadlineJobs and PowerPools reach the planner.

Jobs post demands and read orders. Pools read which pods are held and where pods are steered. All of
it follows from statuses and pods, so a new leader starts with an empty index.

kube-scheduler gives a pool's idle taint more weight than any preferred affinity. So an order for a
node with that taint awaits room, until the pool has removed the taint or the job stops waiting.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kubepace.api.resource import Reason
from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.planner.policy.model import Demand, HeldPod, Order, Plan, PlannerView

NOT_CHECKED = Reason("NotPlanned", "The operator has not yet checked the planner's rights")
# A new leader has heard from every job once no other has come for this long, or after that long.
HEARD_ALL_SECONDS, LONGEST_TAKEOVER = 15.0, 600.0


class PlanIndex:
    """The demands of all paced pods, and the orders of the last plan."""

    def __init__(self, node_start: float = 0.0, *, has_webhook: bool = False) -> None:
        self.why_off: Reason | None = NOT_CHECKED
        """Why nothing is planned or gated. Every replica keeps this up to date."""
        self.held: Sequence[HeldPod] = ()
        self.steered: frozenset[str] = frozenset()
        """The nodes to which a pod has been steered that is not bound yet."""
        self.is_urgent = asyncio.Event()
        """This is set when a pod waits for the next plan."""
        self._jobs: dict[Subscriber, tuple[Topic, Mapping[str, Demand]]] = {}
        self._idle_tainted: frozenset[str] = frozenset()
        self._pools = Topic(lambda: self._set_idle_tainted(frozenset()))
        self._blank = PlannerView(
            node_start=node_start, gates_own_jobs=not has_webhook, is_taking_over=True
        )
        self._last_new_job_at = 0.0
        self._view = replace(self._blank, since=time.time())

    def read(self, subscriber: Subscriber) -> PlannerView:
        """Return the orders. A job's demands last for as long as each reconcile reads them."""
        if posted := self._jobs.get(subscriber):
            subscriber.read(posted[0])
        if self.why_off:
            return PlannerView(why_off=self.why_off)
        return self._view if posted else replace(self._view, is_taking_over=True)

    @property
    def is_taking_over(self) -> bool:
        return self._view.is_taking_over

    def post(self, subscriber: Subscriber, demands: Mapping[str, Demand], *, urgent: bool) -> None:
        """Replace all of a job's demands. `urgent` asks for a plan at once."""
        if self.why_off or not (demands or subscriber in self._jobs):
            return
        if subscriber not in self._jobs:
            self._last_new_job_at = time.time()
        topic, before = self._jobs.get(subscriber) or (Topic(lambda: self._drop(subscriber)), {})
        self._jobs[subscriber] = topic, demands
        subscriber.read(topic)
        if urgent or (self.held and before.keys() - demands.keys()):
            self.is_urgent.set()

    def post_idle_taints(self, pool: Subscriber, nodes: frozenset[str]) -> None:
        """Name all nodes that have the idle taint. The pool is woken if one is steered to."""
        pool.read(self._pools)
        self._set_idle_tainted(nodes)

    def demands(self) -> dict[str, Demand]:
        return {uid: each for _, demands in self._jobs.values() for uid, each in demands.items()}

    def publish(self, plan: Plan, hostnames: Mapping[str, str], now: float) -> None:
        """Put a plan in force, and wake the jobs that have something to do about it."""
        before, plan = self._view, self._awaiting_taints(plan)
        changed = {uid for uid, order in plan.orders.items() if order != before.orders.get(uid)}
        times = {uid: now if uid in changed else before.ordered_at[uid] for uid in plan.orders}
        changed |= before.orders.keys() - plan.orders.keys()
        steered = frozenset(order.nodes[0] for order in plan.orders.values() if order.nodes)
        if (steered - self.steered) & self._idle_tainted:
            self._pools.publish()
        self.held, self.steered = plan.held, steered
        may_hear_more = (
            now - self._last_new_job_at < HEARD_ALL_SECONDS
            and now - before.since < LONGEST_TAKEOVER
        )
        if before.is_taking_over and not may_hear_more:
            # The jobs have put off their shrinks until now, and may be resting.
            changed |= plan.orders.keys()
        self._view = replace(
            before,
            orders=plan.orders,
            ordered_at=times,
            hostnames=hostnames,
            is_failing=False,
            is_taking_over=before.is_taking_over and may_hear_more,
        )
        for topic, demands in self._jobs.values():
            if changed.isdisjoint(demands):
                continue
            if any(
                _needs_action(plan.orders.get(uid), demands[uid])
                for uid in demands
                if uid in changed
            ):
                topic.publish()

    def mark_failing(self) -> None:
        """Let new pods start unplanned. The last orders stand, so that nothing is shrunk."""
        self._view, self.steered = replace(self._view, is_failing=True), frozenset()

    def reset(self) -> None:
        self._view, self.held = replace(self._blank, since=time.time()), ()
        self.steered = frozenset()

    def _awaiting_taints(self, plan: Plan) -> Plan:
        waiting = {
            uid: replace(order, awaits_room=True)
            for uid, order in plan.orders.items()
            if order.nodes and order.nodes[0] in self._idle_tainted
        }
        return replace(plan, orders={**plan.orders, **waiting}) if waiting else plan

    def _set_idle_tainted(self, nodes: frozenset[str]) -> None:
        if (self._idle_tainted - nodes) & self.steered:
            self.is_urgent.set()
        self._idle_tainted = nodes

    def _drop(self, subscriber: Subscriber) -> None:
        self._jobs.pop(subscriber, None)
        if self.held:
            self.is_urgent.set()


def _needs_action(order: Order | None, demand: Demand) -> bool:
    if order is None:
        return demand.desired != demand.request or demand.lacks_room
    return order.releases or order.is_short or order.cpu != demand.request
