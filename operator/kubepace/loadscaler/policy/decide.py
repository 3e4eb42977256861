"""Decides one reconcile of a LoadScaler: whether the count may change, and what to report.

A change is stored in `status.order` before it is made, so that a restarted operator knows the new
count for its own. The LoadScaler only recommends while an HPA or an older LoadScaler has the same
target. If somebody replaces a count that it set, it lets that stand for `yieldFor`. If that happens
twice in a row, it lets it stand until its spec is edited.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kubepace.api.loadscaler import TROUBLES, Change, LoadScaler, LoadScalerStatus, Overruled
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_time
from kubepace.common.backoff import next_retry
from kubepace.common.state_codec import StateCodec
from kubepace.loadscaler.policy.replica_calculator import Proposal, idlest, propose_replicas
from kubepace.loadscaler.policy.snapshot import (
    TARGET_NOT_FOUND,
    Fleet,
    Rescale,
    Snapshot,
    TargetView,
)
from kubepace.loadscaler.policy.streaks import ScalingState, after_scaling
from kubepace.loadscaler.policy.utilization import Resource, Utilization

TICK_SECONDS = 5.0
SOON_SECONDS = 1.0
# A call whose answer was lost may still take effect for this long.
DOUBT_SECONDS = 30.0
# This is long enough for an ordinary deployment, such as the one that our own last step began.
BLOCKED_SECONDS = 300.0
# One overruled count may be a person's doing. Two in a row are a program's, which we do not fight.
GIVE_UP_AFTER = 2
SCALING_CODEC = StateCodec(ScalingState)


@dataclass(frozen=True, slots=True)
class Result:
    """The next status, the rescale to make, and when to reconcile again."""

    status: LoadScalerStatus
    action: Rescale | None = None
    requeue_after: float = TICK_SECONDS


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a rescale ended. It is in doubt if it failed but may have taken effect."""

    at: float
    failure: str | None = None
    is_in_doubt: bool = False


def decide(scaler: LoadScaler, snapshot: Snapshot, now: float) -> Result:
    """Decide for a LoadScaler whose target could be read."""
    spec, view, status = scaler.spec, snapshot.target, _next_status(scaler, now)
    if snapshot.is_acting:
        return Result(scaler.status)
    if status.target_uid != view.uid:
        status = _for_new_target(status, view.uid)
    _settle_order(status, view, now)
    ours, count = status.last_change, view.fleet.count
    is_outdated = ours and ours.replicas != count and view.read_at < ours.at
    if status.order or is_outdated:
        return Result(status, requeue_after=SOON_SECONDS)
    if status.replicas not in (None, count):
        _restart_streaks(status, now)
    conflict = _other_autoscaler(snapshot)
    if conflict or not spec.may_act:
        # Others are free to set the count meanwhile.
        status.last_change = None
    _notice_overruling(scaler, status, view, now)
    conflict = conflict or _other_writer(scaler, status, now)

    proposal, state = propose_replicas(spec, view.fleet, SCALING_CODEC.load(status.memory), now)
    _store(status, state)
    _report_load(status, view.fleet, proposal.load, now)
    if conflict or not spec.may_act:
        why, action = _recommend(status, count, proposal, now), None
    else:
        why, action = _enforce(scaler, status, view, proposal, now)
    _set_ready(scaler, status, why, conflict, now)
    status.set_trouble("Contested", conflict, "SoleWriter", now)
    status.set_trouble("NoMetrics", _missing_metrics(status, view, now), "Sampled", now)
    status.set_trouble("ScaleFailed", _failure(status, view, now), "NoFailure", now)
    capped = proposal.why if proposal.why.reason == "AtMaximum" else None
    status.set_trouble("AtMaximum", capped, "NotCapped", now)
    return Result(status, action)


def decide_stalled(scaler: LoadScaler, why: Reason, now: float) -> Result:
    """Decide for a LoadScaler with a fault that only a person can mend."""
    status = _next_status(scaler, now)
    if why.reason == TARGET_NOT_FOUND:
        status = _for_new_target(status, None)
    status.set_stalled(why, now)
    return _without_a_view(status, now)


def decide_unobserved(scaler: LoadScaler, cause: str | None, now: float) -> Result:
    """Decide while the target cannot be read. Without a cause, it is too early to report that."""
    if cause is None:
        return Result(scaler.status, requeue_after=SOON_SECONDS)
    status = _next_status(scaler, now)
    status.set_ready(Reason("Unobserved", f"The count stays as it is: {cause}"), now, ready=False)
    return _without_a_view(status, now)


def record_outcome(status: LoadScalerStatus, outcome: Outcome) -> None:
    """Enter the outcome of a rescale in the status."""
    if status.order and outcome.failure:
        status.retry = next_retry(status.retry, outcome.failure, outcome.at)
        doubted = status.order.model_copy(update={"at": math.ceil(outcome.at)})
        status.order = doubted if outcome.is_in_doubt else None
    elif status.order:
        _confirm(status, status.order, outcome.at)


def _next_status(scaler: LoadScaler, now: float) -> LoadScalerStatus:
    known = {"observed_generation": scaler.metadata.generation, "target": scaler.spec.target_name}
    status = scaler.status.model_copy(update=known)
    # This cannot wait, since any status that is written with the new generation hides the edit.
    if scaler.status.observed_generation != scaler.metadata.generation:
        _restart_streaks(status, now)
    return status


def _for_new_target(old: LoadScalerStatus, uid: str | None) -> LoadScalerStatus:
    """Forget the last target. Whoever creates one sets its count, and overrules nobody."""
    kept = ("observed_generation", "conditions", "decisions", "target")
    return LoadScalerStatus(target_uid=uid, **{name: getattr(old, name) for name in kept})


def _without_a_view(status: LoadScalerStatus, now: float) -> Result:
    status.ready_replicas = status.measured_replicas = status.recommended_replicas = None
    status.cpu_percent = status.memory_percent = None
    for kind in TROUBLES:
        status.set_condition(kind, None, Reason("Unobserved", ""), now)
    return Result(status)


def _store(status: LoadScalerStatus, state: ScalingState) -> None:
    status.memory = SCALING_CODEC.dump(state)
    status.high_since = state.high.since if state.high else None
    status.low_since = state.low.since if state.low else None


def _restart_streaks(status: LoadScalerStatus, at: float) -> None:
    _store(status, after_scaling(SCALING_CODEC.load(status.memory), at))


def _settle_order(status: LoadScalerStatus, view: TargetView, now: float) -> None:
    """Settle an order with no outcome, because its answer was lost or the operator stopped."""
    if status.order and view.fleet.count == status.order.replicas:
        _confirm(status, status.order, now)
    elif status.order and view.read_at > status.order.at + DOUBT_SECONDS:
        status.order = None


def _confirm(status: LoadScalerStatus, order: Change, at: float) -> None:
    # The time is rounded up, so that no read from before the change passes for one from after it.
    status.last_change = order.model_copy(update={"at": math.ceil(at)})
    status.replicas, status.order, status.retry = order.replicas, None, None
    status.record(Reason(order.reason, order.message), at)
    _restart_streaks(status, at)


def _other_autoscaler(snapshot: Snapshot) -> Reason | None:
    if autoscalers := snapshot.target.autoscalers:
        message = f"{min(autoscalers)} has the same target, so the count is left to it"
        return Reason("OtherAutoscaler", message)
    if snapshot.older_scaler:
        message = f"{snapshot.older_scaler} has the same target and is older, so it sets the count"
        return Reason("OlderScaler", message)
    return None


def _notice_overruling(
    scaler: LoadScaler, status: LoadScalerStatus, view: TargetView, now: float
) -> None:
    """Record that somebody replaced our count, or changed it again while we were yielding."""
    count, ours, before = view.fleet.count, status.last_change, status.overruled
    generation = scaler.metadata.generation
    if before and before.generation != generation:
        status.overruled = before = None
    has_stood = ours and now - ours.at >= scaler.spec.yield_for
    if ours and ours.replicas != count:
        times = before.times + 1 if before and not has_stood else 1
    elif not ours and before and before.replicas != count and _is_yielding(scaler, before, now):
        times = before.times
    else:
        status.overruled = None if has_stood else before
        return
    writer, status.last_change = view.writer or "Somebody else", None
    status.overruled = Overruled(
        writer=writer, replicas=count, at=int(now), times=times, generation=generation
    )


def _other_writer(scaler: LoadScaler, status: LoadScalerStatus, now: float) -> Reason | None:
    last = status.overruled
    if not last or status.last_change or not _is_yielding(scaler, last, now):
        return None
    again, until = " again", "this LoadScaler's spec is edited"
    if last.times < GIVE_UP_AFTER:
        again, until = "", f"{format_time(last.at + scaler.spec.yield_for)}, or until {until}"
    message = f"{last.writer} replaced kubepace's count{again}, with {last.replicas}"
    return Reason("CountChanged", f"{message}. That stands until {until}")


def _is_yielding(scaler: LoadScaler, last: Overruled, now: float) -> bool:
    return last.times >= GIVE_UP_AFTER or now < last.at + scaler.spec.yield_for


def _report_load(status: LoadScalerStatus, fleet: Fleet, load: Utilization, now: float) -> None:
    ready, measured = len(fleet.replicas), len(load.samples)
    status.replicas, status.ready_replicas, status.measured_replicas = fleet.count, ready, measured
    known = {resource: round(load.percent(resource)) for resource in load.shares}
    status.cpu_percent, status.memory_percent = known.get(Resource.CPU), known.get(Resource.MEMORY)
    status.blind_since = (status.blind_since or int(now)) if measured < ready else None


def _recommend(status: LoadScalerStatus, count: int, proposal: Proposal, now: float) -> Reason:
    why = proposal.why
    if proposal.count != count:
        change = f"Would go from {count} to {proposal.count} replicas"
        why = Reason("Recommended", f"{change}: {why.message}")
        if proposal.count != status.recommended_replicas:
            status.record(why, now)
    status.recommended_replicas, status.retry, status.blocked_since = proposal.count, None, None
    return why


def _enforce(
    scaler: LoadScaler, status: LoadScalerStatus, view: TargetView, proposal: Proposal, now: float
) -> tuple[Reason, Rescale | None]:
    old, new, status.recommended_replicas = view.fleet.count, proposal.count, None
    is_blocked = view.busy_with and new != old
    status.blocked_since = (status.blocked_since or int(now)) if is_blocked else None
    if new == old:
        status.retry = None
        return proposal.why, None
    if view.busy_with or (status.retry and now < status.retry.at):
        obstacle = view.busy_with or "the last try failed"
        return Reason("Waiting", f"The count should be {new}, but {obstacle}"), None
    ready_to_go = old - new - view.fleet.expendable
    remove = idlest(scaler.spec, view.fleet, ready_to_go) if view.chooses_replica else ()
    cause = proposal.why.message + (f"; {_describe_removal(view.fleet, remove)}" if remove else "")
    status.order = Change(
        previous=old,
        replicas=new,
        at=math.ceil(now),
        reason="ScaledUp" if new > old else "ScaledDown",
        message=f"{old} to {new} replicas: {cause}",
    )
    return Reason(proposal.why.reason, cause), Rescale(view.uid, old, new, remove)


def _describe_removal(fleet: Fleet, remove: Sequence[str]) -> str:
    """Say which replicas a step removes, naming only those that are sure to go."""
    costs = {replica.name: replica.deletion_cost for replica in fleet.replicas}
    staying = {cost or 0 for name, cost in costs.items() if name not in remove}
    # A cost that the owner has set is kept, so nothing sets such a pod apart from its equals.
    tied = [name for name in remove if costs[name] in staying]
    parts = []
    if sure := ", ".join(name for name in remove if name not in tied):
        is_by_load = len({cost or 0 for cost in costs.values()}) == 1
        parts.append(f"the idlest, {sure}" if is_by_load else f"{sure}, by deletion cost and load")
    if tied:
        parts.append(f"{len(tied)} that the ReplicaSet chooses among pods of equal deletion cost")
    return f"removing {', and '.join(parts)}"


def _set_ready(
    scaler: LoadScaler, status: LoadScalerStatus, why: Reason, conflict: Reason | None, now: float
) -> None:
    if scaler.spec.suspend:
        status.set_ready(Reason("Suspended", why.message), now)
    elif scaler.spec.mode == Mode.RECOMMEND:
        status.set_ready(Reason("Recommending", why.message), now)
    elif not status.replicas:
        status.set_ready(Reason("ScaledToZero", why.message), now)
    elif conflict:
        status.set_ready(Reason("Contested", conflict.message), now, ready=False)
    else:
        status.set_ready(Reason("Scaling", why.message), now)


def _failure(status: LoadScalerStatus, view: TargetView, now: float) -> Reason | None:
    since = status.blocked_since
    if since is not None and now >= since + BLOCKED_SECONDS:
        message = f"A change has been due since {format_time(since)}, but {view.busy_with}"
        return Reason("Blocked", message)
    return Reason("ScaleFailed", status.retry.message) if status.retry else None


def _missing_metrics(status: LoadScalerStatus, view: TargetView, now: float) -> Reason | None:
    # A replica that has just become ready needs two samples for its first rate.
    grace = 0 if view.metrics_error else 2 * view.fleet.stale_after
    if status.blind_since is None or now < status.blind_since + grace:
        return None
    ready, measured = len(view.fleet.replicas), status.measured_replicas or 0
    missing = f"{ready - measured} of {ready} ready replicas have no current sample"
    cause = f": {view.metrics_error}" if view.metrics_error else ""
    return Reason("NoMetrics", f"No replica is removed while {missing}{cause}")
