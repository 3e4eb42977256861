"""A run's part in the sharing of its node: it makes a claim, and follows the answer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus, RunStatus
from kubepace.api.resource import Reason
from kubepace.deadlinejob import pacing
from kubepace.deadlinejob.lending.policy.claims import CpuClaim, CpuNeeds, NodeClaims, Share
from kubepace.deadlinejob.lending.policy.share import share
from kubepace.deadlinejob.pacing.estimate import IDLE_AT_MAX, estimate_run, metrics_stale
from kubepace.deadlinejob.pacing.parameters import BLIND_SPOT, scaled
from kubepace.deadlinejob.policy.goals import WRAP_UP, RunGoal
from kubepace.deadlinejob.policy.resize import within
from kubepace.deadlinejob.policy.risk import Outlook
from kubepace.deadlinejob.policy.workload import Resize, RiskReason, Run, RunState, is_paced

# The floor counts on the likeliest work, and on a raise if that proves wrong. A lender may get no
# raise, so it keeps what is enough without one for work that has only this chance of being more.
LENDER_RISK = 0.05
# A borrower takes less over its floor than a lender keeps over its own, so neither turns into the
# other with the next sample.
WANT_OVER_FLOOR, KEEP_OVER_FLOOR = 1.1, 1.2
# A run whose work is unknown grows by at most this factor, and must then show that it uses it.
TRIAL = 2.0


@dataclass(frozen=True, slots=True)
class Neighbours:
    """The nodes of a job's runs, by name, as far as its namespace has claims on them."""

    nodes: Mapping[str, NodeClaims] = field(default_factory=dict)
    contended: frozenset[str] = frozenset()


ALONE = Neighbours()


@dataclass(slots=True)
class Lending:
    """Takes the runs of one job through one decision, and collects their claims."""

    spec: DeadlineJobSpec
    status: DeadlineJobStatus
    namespace: str
    name: str
    neighbours: Neighbours
    _by_node: dict[str, dict[str, CpuClaim]] = field(default_factory=dict)

    @property
    def claims(self) -> tuple[CpuClaim, ...]:
        return tuple(claim for ours in self._by_node.values() for claim in ours.values())

    def share_for(
        self, run: Run, record: RunStatus, aim: RunGoal, plan: pacing.Plan, now: float
    ) -> Share | None:
        """None for a run with no part in any sharing. Also brings `record` up to date."""
        if run.pod is None or (node := self.neighbours.nodes.get(run.pod.node)) is None:
            return None
        is_held_back = run.obstacle or record.refusal
        if not (is_held_back or record.loan or run.pod.node in self.neighbours.contended):
            return None
        claim = self._claim(run, run.pod.node, record, aim, plan, now)
        ours = self._by_node.setdefault(claim.node, {})
        told = share(replace(node, claims={**node.claims, **ours, claim.id: claim}), now)[claim.id]
        record.loan = told.loan
        if told.cpu is not None:
            _expect(record, told)
        if told.why and told.cpu in (None, run.requested):
            self.status.record(Reason(told.why.reason, f"{run.name}: {told.why.message}"), now)
        ours[claim.id] = replace(claim, loan=told.loan)
        return told if claim.is_steered else None

    def _claim(
        self, run: Run, node: str, record: RunStatus, aim: RunGoal, plan: pacing.Plan, now: float
    ) -> CpuClaim:
        is_refused = record.refusal is not None and record.refusal.reason == RiskReason.NODE_FULL
        is_steered = is_paced(self.spec, run) and (is_refused or record.refusal is None)
        may_share = is_steered and self.spec.policy.type == "Predictive"
        queued = run.obstacle if run.obstacle and run.obstacle.is_queued else None
        return CpuClaim(
            id=run.id,
            namespace=self.namespace,
            job=self.name,
            node=node,
            at=now,
            due=aim.due,
            allocated=run.allocated,
            requested=run.requested,
            desired=plan.desired,
            lowest=within(run.bounds, aim.goal.min_cpu),
            highest=within(run.bounds, aim.goal.max_cpu),
            is_steered=is_steered,
            needs=_needs(run, aim, plan, now) if may_share else None,
            could_use=_could_use(run, aim, plan, now) if may_share else None,
            is_refused=is_refused,
            is_waiting=queued is not None,
            fits=queued.fits if queued else None,
            loan=record.loan,
        )


def _needs(run: Run, aim: RunGoal, plan: pacing.Plan, now: float) -> CpuNeeds | None:
    goal, forecast = aim.within(run.bounds), plan.forecast
    is_measured = not (run.readings.usage_error or metrics_stale(goal, plan.state, now))
    outlook = estimate_run(goal, plan.state, now, run.readings.progress_read_at)
    if run.state is not RunState.RUNNING or not (is_measured and forecast and outlook):
        return None
    want = within(run.bounds, min(plan.desired, WANT_OVER_FLOOR * plan.floor))
    least = forecast.cpu_for(aim.due - WRAP_UP - now)
    if least is not None and least > min(goal.max_cpu, forecast.usable_cpu or math.inf):
        least = None
    seconds = goal.deadline - now - outlook.idle_seconds - scaled(BLIND_SPOT, goal)
    unaided = outlook.work_left(LENDER_RISK) / outlook.cpu_efficiency / max(seconds, 0.001)
    lowest = max(goal.min_cpu, run.bounds.lowest)
    keep = max(unaided, KEEP_OVER_FLOOR * plan.floor, lowest)
    return CpuNeeds(
        least=None if least is None else min(max(_rounded_up(least), lowest), want),
        floor=plan.floor,
        want=want,
        keep=_rounded_up(keep),
    )


def _could_use(run: Run, aim: RunGoal, plan: pacing.Plan, now: float) -> float | None:
    meter = plan.state.meter
    if plan.forecast or run.state is not RunState.RUNNING or now >= aim.due:
        return None
    if run.readings.usage_error or metrics_stale(aim.goal, plan.state, now):
        return None
    if meter is None or (meter.use or 0.0) < IDLE_AT_MAX * run.allocated:
        return None
    return within(run.bounds, min(plan.desired, max(TRIAL * run.allocated, aim.goal.min_cpu)))


def _rounded_up(cpu: float) -> float:
    return math.ceil(round(cpu * 1000, 6)) / 1000


def _expect(record: RunStatus, told: Share) -> None:
    """What the node refused before says nothing of what it will hold after a loan."""
    if record.refusal and told.loan and told.loan.asked:
        record.refusal = record.refusal.model_copy(update={"asked": told.cpu, "fits": told.cpu})
    else:
        record.refusal = None


def is_borrowing(record: RunStatus) -> bool:
    """Its raise is meant to wait at the kubelet, and is not to be taken for a refusal."""
    return record.loan is not None and record.loan.asked is not None


def shared_plan(run: Run, plan: pacing.Plan, told: Share | None) -> pacing.Plan:
    if told is None or (told.cpu is None and told.may_grow):
        return plan
    size = min(run.allocated, run.requested)
    return replace(plan, desired=min(plan.desired, size) if told.cpu is None else told.cpu)


def shared_resize(run: Run, told: Share | None, alone: Resize | None) -> Resize | None:
    if told is None or (told.cpu is None and told.may_grow):
        return alone
    if told.cpu is not None:
        return None if told.cpu == run.requested else Resize(run, told.cpu, told.why)
    if alone and alone.cpu < min(run.allocated, run.requested):
        return alone
    return Resize(run, run.allocated, None) if run.requested > run.allocated else None


def shared_outlook(outlook: Outlook, told: Share | None) -> Outlook:
    if not (
        told and told.goes_after and outlook.risk and outlook.risk.reason == RiskReason.NODE_FULL
    ):
        return outlook
    message = (
        "Not all jobs on its node can be on time, and what could be lent goes to"
        f" {', '.join(told.goes_after)}. {outlook.risk.message}"
    )
    return replace(outlook, risk=Reason(RiskReason.OTHERS_GO_FIRST, message))
