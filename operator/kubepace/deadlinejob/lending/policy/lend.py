"""`lend`, the one call from the DeadlineJob's decision, which answers all the claims on a node.

A lender keeps enough to be on time even if it never gets the CPU back, since any pod may take the
room when the borrower ends. A run neither lends nor borrows if its samples are stale, it is not
being paced, its policy is `Step`, or something other than the node has refused its last resize.

A run borrows when it is below its floor and the node has refused it more, and only if the loan puts
it on time. A lender that has fallen behind recalls its loan first. When there is not enough for
all, as many jobs as possible are saved, and among equally many those with the earliest deadlines. A
run whose work is unknown borrows last.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import RunStatus
from kubepace.api.resource import Reason
from kubepace.deadlinejob.lending.policy.claims import (
    WORTHWHILE,
    CpuClaim,
    CpuNeeds,
    NodeClaims,
    Share,
    carry_on,
    counted_on,
    is_backing_off,
    offers_to,
    open_deal,
    owed,
    review_loan,
    room_usable,
    rounded,
    spare,
)
from kubepace.deadlinejob.pacing.estimate import estimate_run, metrics_stale
from kubepace.deadlinejob.pacing.model import Plan
from kubepace.deadlinejob.pacing.parameters import PARAMETERS as PACING
from kubepace.deadlinejob.policy.desired_cpu import RunPlan
from kubepace.deadlinejob.policy.goals import RunGoal
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import Resize, RiskReason, Run, RunState, is_paced

# A job that is held back is reconciled often, so an older claim is no longer looked after.
FRESH_CLAIM_SECONDS = 45.0
# The floor counts on the likeliest work, and on a raise if that proves wrong. A lender may get no
# raise, so it keeps what is enough without one for work that has only this chance of being more.
LENDER_RISK = 0.05
# A borrower takes less over its floor than a lender keeps over its own, so neither turns into the
# other with the next sample.
WANT_OVER_FLOOR, KEEP_OVER_FLOOR = 1.1, 1.2
# A run whose work is unknown grows by at most this factor, and must then show that it uses it.
TRIAL = 2.0


def share(node: NodeClaims, now: float) -> dict[str, Share]:
    """Return the answer to each claim by its ID. Each namespace is decided by itself."""
    shares: dict[str, Share] = {}
    for namespace in {claim.namespace for claim in node.claims.values()}:
        ours = {run: claim for run, claim in node.claims.items() if claim.namespace == namespace}
        shares |= _share(replace(node, claims=ours), now)
    return {run: _within_limits(node.claims[run], told) for run, told in shares.items()}


def _within_limits(claim: CpuClaim, told: Share) -> Share:
    """Keep to the run's bounds, which may have been edited since the loan was made."""
    return told if told.cpu is None else replace(told, cpu=claim.clamped(told.cpu))


def _share(node: NodeClaims, now: float) -> dict[str, Share]:
    claims = sorted(node.claims.values(), key=lambda claim: (claim.due, claim.id))
    shares = {claim.id: review_loan(claim, node, now) for claim in claims}
    refused = [
        claim for claim in claims if claim.is_refused and now - claim.at < FRESH_CLAIM_SECONDS
    ]
    behind = [claim for claim in refused if claim.is_behind]
    # One loan at a time: the kubelet would serve two waiting raises in an order of its own.
    dealer = next((claim for claim in claims if claim.is_dealing(now)), None)
    room = room_usable(_free(claims) + sum(counted_on(spare(c, now)) for c in claims), node)
    sizes = divide(behind, room)
    if dealer and dealer.loan:
        deal = carry_on(dealer, dealer.loan, node, now)
    else:
        deal = _next_deal(behind, sizes, node, now) or _last_deal(refused, room, node, now)
    if deal:
        shares = {run: _during_deal(node.claims[run], each) for run, each in shares.items()} | deal
    first = sorted({c.job for c in claims if _is_borrower(c, shares[c.id])})
    for claim in behind:
        if claim.id not in sizes | deal and claim.needs and claim.needs.least is not None:
            others = tuple(job for job in first if job != claim.job)
            shares[claim.id] = replace(shares[claim.id], goes_after=others)
    return shares


def _next_deal(
    behind: list[CpuClaim], sizes: dict[str, float], node: NodeClaims, now: float
) -> dict[str, Share]:
    ready = [claim for claim in behind if not is_backing_off(claim, now)]
    free = _free(list(node.claims.values()))
    # A lender comes before all who borrow, so that lending is safe.
    for claim in ready:
        if claim.loan and any(owed(other, claim) for other in node.claims.values()):
            room = free + sum(map(counted_on, offers_to(claim, node, now).values()))
            if cpu := _raise_for(claim, divide([claim], room_usable(room, node))):
                return open_deal(claim, cpu, node, now)
    wanted = sum(claim.needs.want - claim.allocated for claim in behind if claim.needs)
    is_scarce = len(behind) > 1 and wanted > free
    for claim in ready:
        cpu = _raise_for(claim, sizes)
        # What is free and no loss to the others, a run takes by itself.
        if cpu and (is_scarce or cpu > rounded(claim.allocated + free)):
            return open_deal(claim, cpu, node, now)
    return {}


def _last_deal(
    refused: list[CpuClaim], room: float, node: NodeClaims, now: float
) -> dict[str, Share]:
    """Runs whose work is unknown get what no run with a forecast has a use for."""
    ready = [claim for claim in refused if claim.could_use and not is_backing_off(claim, now)]
    if not ready:
        return {}
    claims = list(node.claims.values())
    # Room is also kept for runs that are behind but backing off, or yet to be refused.
    reserved = divide([claim for claim in claims if claim.is_behind], room)
    room -= sum(size - node.claims[run].allocated for run, size in reserved.items())
    for claim in ready:
        cpu = rounded(min(claim.could_use or 0.0, claim.allocated + room))
        is_worthwhile = cpu >= max(claim.allocated * (1 + WORTHWHILE), claim.lowest)
        if is_worthwhile and cpu > rounded(claim.allocated + _free(claims)):
            return open_deal(claim, cpu, node, now)
    return {}


def _raise_for(claim: CpuClaim, sizes: dict[str, float]) -> float | None:
    cpu, least = sizes.get(claim.id), claim.needs.least if claim.needs else None
    if cpu is None or least is None:
        return None
    if claim.is_waiting and least <= claim.requested <= cpu:
        return claim.requested
    return cpu if claim.allocated < least or cpu >= claim.allocated * (1 + WORTHWHILE) else None


def _free(claims: list[CpuClaim]) -> float:
    """Return the node's free CPU, which the kubelet reveals only when it defers a raise."""
    # What it said of a raise that is never renewed may be long out of date.
    said = [c.fits - c.allocated for c in claims if c.fits is not None and c.is_paced]
    return rounded(max(min(said, default=0.0), 0.0))


def _during_deal(claim: CpuClaim, alone: Share) -> Share:
    """Even a loan that has ended is not taken back while another is being made."""
    if alone.cpu is None:
        return replace(alone, may_grow=False)
    return Share(loan=claim.loan, may_grow=False)


def _is_borrower(claim: CpuClaim, told: Share) -> bool:
    return told.loan is not None and (told.loan.asked or claim.size) > told.loan.own


def divide(behind: list[CpuClaim], room: float) -> dict[str, float]:
    """Return the size of each run of the jobs that can be on time, earliest deadline first."""
    jobs: dict[str, list[CpuClaim]] = {}
    for claim in sorted(behind, key=lambda claim: (claim.due, claim.id)):
        jobs.setdefault(claim.job, []).append(claim)
    # A job is as late as its latest run, so all of its runs are saved or none.
    hopeful = [(runs, sum(map(_lack, runs))) for runs in jobs.values()]
    places = _how_many([lack for _, lack in hopeful], room)
    saved: list[tuple[CpuClaim, CpuNeeds]] = []
    for rank, (runs, lack) in enumerate(hopeful):
        later = [each for _, each in hopeful[rank + 1 :]]
        # An early deadline goes first, unless that would cost two later ones their places.
        if rounded(room - lack) >= 0 and 1 + _how_many(later, room - lack) >= places:
            saved += [(claim, claim.needs) for claim in runs if claim.needs]
            room, places = room - lack, places - 1
    sizes = {claim.id: claim.allocated + _lack(claim) for claim, _ in saved}
    floors = [(claim, min(needs.floor, needs.want)) for claim, needs in saved]
    for claim, level in floors + [(claim, needs.want) for claim, needs in saved]:
        more = max(min(level - sizes[claim.id], room), 0.0)
        sizes[claim.id], room = sizes[claim.id] + more, room - more
    return {run: rounded(size) for run, size in sizes.items()}


def _lack(claim: CpuClaim) -> float:
    if claim.needs is None or claim.needs.least is None:
        return math.inf
    return max(claim.needs.least - claim.allocated, 0.0)


def _how_many(lacks: list[float], room: float) -> int:
    for count, lack in enumerate(sorted(lacks)):
        room = rounded(room - lack)
        if room < 0:
            return count
    return len(lacks)


@dataclass(frozen=True, slots=True)
class Neighbours:
    """The claims of a job's namespace on each of its nodes, and the nodes that are short of CPU."""

    nodes: Mapping[str, NodeClaims] = field(default_factory=dict)
    contended: frozenset[str] = frozenset()


ALONE = Neighbours()


def lend(
    job: DeadlineJob, plans: Sequence[RunPlan], neighbours: Neighbours, now: float
) -> tuple[list[RunPlan], tuple[CpuClaim, ...], list[Reason]]:
    """Return the plans as lending changes them, the job's claims, and decisions to record."""
    changed, decisions = [], []
    by_node: dict[str, dict[str, CpuClaim]] = {}
    for planned in plans:
        run, record = planned.run, planned.record
        name = run.pod.node if run.pod else ""
        takes_part = run.obstacle or record.refusal or record.loan or name in neighbours.contended
        if takes_part and (node := neighbours.nodes.get(name)):
            claim, ours = _claim(job, planned, name, now), by_node.setdefault(name, {})
            told = share(replace(node, claims={**node.claims, **ours, run.id: claim}), now)[run.id]
            ours[run.id] = replace(claim, loan=told.loan)
            if told.why and told.cpu in (None, run.requested):
                decisions.append(Reason(told.why.reason, f"{run.name}: {told.why.message}"))
            planned = replace(planned, record=_with_loan(record, told))
            planned = _obeying(planned, told) if claim.is_paced else planned
        changed.append(planned)
    claims = tuple(claim for ours in by_node.values() for claim in ours.values())
    return changed, claims, decisions


def _claim(job: DeadlineJob, planned: RunPlan, node: str, now: float) -> CpuClaim:
    run, record, goal, plan = planned.run, planned.record, planned.goal, planned.plan
    is_refused = record.refusal is not None and record.refusal.reason == RiskReason.NODE_FULL
    may_resize = is_paced(job.spec, run) and (is_refused or record.refusal is None)
    may_share = may_resize and job.spec.policy.type == "Predictive"
    queued = run.obstacle if run.obstacle and run.obstacle.is_queued else None
    return CpuClaim(
        id=run.id,
        namespace=job.metadata.namespace,
        job=job.metadata.name,
        node=node,
        at=now,
        due=goal.due,
        allocated=run.allocated,
        requested=run.requested,
        desired=plan.desired,
        lowest=run.bounds.clamp(goal.goal.min_cpu),
        highest=run.bounds.clamp(goal.goal.max_cpu),
        is_paced=may_resize,
        needs=_needs(run, goal, plan, now) if may_share else None,
        could_use=_could_use(run, goal, plan, now) if may_share else None,
        is_refused=is_refused,
        is_waiting=queued is not None,
        fits=queued.fits if queued else None,
        loan=record.loan,
    )


def _needs(run: Run, run_goal: RunGoal, plan: Plan, now: float) -> CpuNeeds | None:
    goal, forecast = run_goal.within(run.bounds), plan.forecast
    is_measured = not (run.readings.usage_error or metrics_stale(goal, plan.state, now))
    estimate = estimate_run(goal, plan.state, now, run.readings.progress_read_at)
    if run.state is not RunState.RUNNING or not (is_measured and forecast and estimate):
        return None
    want = run.bounds.clamp(min(plan.desired, WANT_OVER_FLOOR * plan.floor))
    least = forecast.cpu_for(run_goal.due - PARAMETERS.wrap_up_seconds - now)
    if least is not None and least > min(goal.max_cpu, forecast.usable_cpu or math.inf):
        least = None
    seconds = goal.deadline - now - estimate.idle_seconds - goal.blind_spot
    unaided = estimate.work_left(LENDER_RISK) / estimate.cpu_efficiency / max(seconds, 0.001)
    lowest = max(goal.min_cpu, run.bounds.lowest)
    keep = max(unaided, KEEP_OVER_FLOOR * plan.floor, lowest)
    return CpuNeeds(
        least=None if least is None else min(max(_rounded_up(least), lowest), want),
        floor=plan.floor,
        want=want,
        keep=_rounded_up(keep),
    )


def _could_use(run: Run, run_goal: RunGoal, plan: Plan, now: float) -> float | None:
    meter = plan.state.meter
    if plan.forecast or run.state is not RunState.RUNNING or now >= run_goal.due:
        return None
    if run.readings.usage_error or metrics_stale(run_goal.goal, plan.state, now):
        return None
    if meter is None or (meter.use or 0.0) < PACING.idle_at_max * run.allocated:
        return None
    return run.bounds.clamp(min(plan.desired, max(TRIAL * run.allocated, run_goal.goal.min_cpu)))


def _rounded_up(cpu: float) -> float:
    return math.ceil(round(cpu * 1000, 6)) / 1000


def _with_loan(record: RunStatus, told: Share) -> RunStatus:
    refusal = record.refusal
    if refusal and told.cpu is not None:
        # What the node refused before says nothing of what it will hold after a loan.
        expected = refusal.model_copy(update={"asked": told.cpu, "fits": told.cpu})
        refusal = expected if told.loan and told.loan.asked else None
    return record.model_copy(update={"loan": told.loan, "refusal": refusal})


def _obeying(planned: RunPlan, told: Share) -> RunPlan:
    run, desired, resize, why = planned.run, planned.plan.desired, planned.resize, None
    if told.cpu is not None:
        desired = told.cpu
        resize = None if desired == run.requested else Resize(run, desired, told.why)
    elif not told.may_grow:
        size = min(run.allocated, run.requested)
        desired = min(desired, size)
        if not (resize and resize.cpu < size):
            resize = Resize(run, run.allocated, None) if run.requested > run.allocated else None
    if told.goes_after:
        message = "Not all jobs on its node can be on time, and what could be lent goes to "
        why = Reason(RiskReason.OTHERS_GO_FIRST, message + ", ".join(told.goes_after))
    plan = replace(planned.plan, desired=desired)
    return replace(planned, plan=plan, resize=resize, why_node_full=why)
