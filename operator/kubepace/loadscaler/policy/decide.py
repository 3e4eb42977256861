"""MERGED: One look at a LoadScaler: see who set the count, ask the rule, and say what is to be done.

Follows a change of the count from its order until it is known to be made, or not.

Says in conditions how a LoadScaler stands.

Says which replicas a step removes, naming only those that are sure to go.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kubepace.api.loadscaler import TROUBLES, Change, LoadScaler, LoadScalerSpec, LoadScalerStatus
from kubepace.api.resource import Mode, Reason
from kubepace.api.units import format_time
from kubepace.common.backoff import next_retry
from kubepace.common.state_codec import StateCodec
from kubepace.loadscaler.policy import replica_conflicts
from kubepace.loadscaler.policy.replica_calculator import idlest, propose_replicas
from kubepace.loadscaler.policy.snapshot import (
    TARGET_NOT_FOUND,
    Proposal,
    Rescale,
    Snapshot,
    TargetView,
)
from kubepace.loadscaler.policy.streaks import ScalingState, after_scaling

SCALING_CODEC = StateCodec(ScalingState)
# A call whose answer was lost may still land for this long.
DOUBT_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Outcome:
    at: float
    failure: str | None = None
    is_in_doubt: bool = False


def place(status: LoadScalerStatus, previous: int, count: int, why: Reason, now: float) -> None:
    status.order = Change(
        previous=previous,
        replicas=count,
        at=math.ceil(now),
        reason="ScaledUp" if count > previous else "ScaledDown",
        message=f"{previous} to {count} replicas: {why.message}",
    )


def record_outcome(status: LoadScalerStatus, outcome: Outcome) -> None:
    if not status.order:
        return
    if not outcome.failure:
        _confirm(status, status.order, outcome.at)
        return
    status.retry = next_retry(status.retry, outcome.failure, outcome.at)
    doubted = status.order.model_copy(update={"at": math.ceil(outcome.at)})
    status.order = doubted if outcome.is_in_doubt else None


def settle(status: LoadScalerStatus, view: TargetView, now: float) -> None:
    """For an order with no outcome: its answer was lost, or the operator was stopped."""
    if status.order and view.fleet.count == status.order.replicas:
        _confirm(status, status.order, now)
    elif status.order and view.read_at > status.order.at + DOUBT_SECONDS:
        status.order = None


def restart_streaks(status: LoadScalerStatus, at: float) -> None:
    status.memory = SCALING_CODEC.dump(after_scaling(SCALING_CODEC.load(status.memory), at))
    status.high_since = status.low_since = None


def _confirm(status: LoadScalerStatus, order: Change, at: float) -> None:
    # Rounded up, so that no read from before the change passes for one from after it.
    status.last_change = order.model_copy(update={"at": math.ceil(at)})
    status.replicas, status.order, status.retry = order.replicas, None, None
    status.record(Reason(order.reason, order.message), at)
    restart_streaks(status, at)


# Long enough for an ordinary deployment, such as the one that our own last step began.
BLOCKED_SECONDS = 300.0


def set_ready(
    spec: LoadScalerSpec,
    status: LoadScalerStatus,
    why: Reason,
    contest: Reason | None,
    now: float,
) -> None:
    if spec.suspend:
        status.set_ready(Reason("Suspended", why.message), now)
    elif spec.mode == Mode.RECOMMEND:
        status.set_ready(Reason("Recommending", why.message), now)
    elif not status.replicas:
        status.set_ready(Reason("ScaledToZero", why.message), now)
    elif contest:
        status.set_ready(Reason("Contested", contest.message), now, ready=False)
    else:
        status.set_ready(Reason("Scaling", why.message), now)


def set_troubles(
    status: LoadScalerStatus, view: TargetView, advice: Proposal, contest: Reason | None, now: float
) -> None:
    status.set_trouble("Contested", contest, "SoleWriter", now)
    status.set_trouble("NoMetrics", _blindness(status, view, advice, now), "Sampled", now)
    status.set_trouble("ScaleFailed", _failure(status, view, now), "NoFailure", now)
    capped = Reason("AtMaximum", advice.why.message) if advice.is_capped else None
    status.set_trouble("AtMaximum", capped, "NotCapped", now)


def _failure(status: LoadScalerStatus, view: TargetView, now: float) -> Reason | None:
    since = status.blocked_since
    if since is not None and now >= since + BLOCKED_SECONDS:
        message = f"A change has been due since {format_time(since)}, but {view.busy_with}"
        return Reason("Blocked", message)
    return Reason("ScaleFailed", status.retry.message) if status.retry else None


def _blindness(
    status: LoadScalerStatus, view: TargetView, advice: Proposal, now: float
) -> Reason | None:
    # A replica that has just become ready needs two samples for its first rate.
    patience = 0 if view.metrics_error else 2 * view.fleet.stale_after
    if status.blind_since is None or now < status.blind_since + patience:
        return None
    ready = len(view.fleet.replicas)
    missing = f"{ready - advice.load.measured} of {ready} ready replicas have no current sample"
    cause = f": {view.metrics_error}" if view.metrics_error else ""
    return Reason("NoMetrics", f"No replica is removed while {missing}{cause}")


def describe_removal(view: TargetView, remove: Sequence[str]) -> str:
    ranks = {replica.name: replica.keep_rank for replica in view.fleet.replicas}
    staying = {rank for name, rank in ranks.items() if name not in remove}
    # An owner's cost is kept, so nothing sets such a pod apart from its equals.
    tied = [name for name in remove if name in view.ranked_by_owner and ranks[name] in staying]
    parts = []
    if sure := ", ".join(name for name in remove if name not in tied):
        is_by_load = len(set(ranks.values())) == 1
        parts.append(f"the idlest, {sure}" if is_by_load else f"{sure}, by deletion cost and load")
    if tied:
        parts.append(f"{len(tied)} that the ReplicaSet chooses among pods of equal deletion cost")
    return f"removing {', and '.join(parts)}"


TICK_SECONDS = 5.0
SOON_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Result:
    status: LoadScalerStatus
    action: Rescale | None = None
    requeue_after: float = TICK_SECONDS


def decide(scaler: LoadScaler, snapshot: Snapshot, now: float) -> Result:
    spec, view, status = scaler.spec, snapshot.target, _draft(scaler, now)
    if snapshot.is_acting:
        return Result(scaler.status)
    if status.target_uid != view.uid:
        status = _start_afresh(status, view.uid)
    settle(status, view, now)
    if status.order or _is_from_before_our_change(status, view):
        return Result(status, requeue_after=SOON_SECONDS)
    if status.replicas not in (None, view.fleet.count):
        restart_streaks(status, now)
    rival = replica_conflicts.other_scaler(snapshot)
    if rival or not spec.may_act:
        # Others are free to set the count meanwhile.
        status.last_change = None
    replica_conflicts.notice_overruling(scaler, status, view, now)
    contest = rival or replica_conflicts.other_writer(scaler, status, now)

    advice, memory = propose_replicas(spec, view.fleet, SCALING_CODEC.load(status.memory), now)
    status.memory = SCALING_CODEC.dump(memory)
    _describe(status, view, advice, now)
    why, action = advice.why, None
    if contest or not spec.may_act:
        why = _recommend(status, view, advice, now)
    else:
        status.recommended_replicas = None
        why, action = _steer(spec, status, view, advice, now)
    set_ready(spec, status, why, contest, now)
    set_troubles(status, view, advice, contest, now)
    return Result(status, action)


def decide_stalled(scaler: LoadScaler, why: Reason, now: float) -> Result:
    status = _draft(scaler, now)
    if why.reason == TARGET_NOT_FOUND:
        status = _start_afresh(status, None)
    status.set_stalled(why, now)
    return _without_a_view(status, now)


def decide_unobserved(scaler: LoadScaler, cause: str | None, now: float) -> Result:
    """Without a cause, the view has not been missing for long enough to say so."""
    if cause is None:
        return Result(scaler.status, requeue_after=SOON_SECONDS)
    status = _draft(scaler, now)
    status.set_ready(Reason("Unobserved", f"The count stays as it is: {cause}"), now, ready=False)
    return _without_a_view(status, now)


def _draft(scaler: LoadScaler, now: float) -> LoadScalerStatus:
    known = {"observed_generation": scaler.metadata.generation, "target": scaler.spec.target_name}
    status = scaler.status.model_copy(update=known)
    # Here, since any status that is written with the new generation hides the edit from then on.
    if scaler.status.observed_generation != scaler.metadata.generation:
        restart_streaks(status, now)
    return status


def _start_afresh(old: LoadScalerStatus, uid: str | None) -> LoadScalerStatus:
    """Whoever creates a target sets its count, and overrules nobody."""
    return LoadScalerStatus(
        observed_generation=old.observed_generation,
        conditions=old.conditions,
        decisions=old.decisions,
        target=old.target,
        target_uid=uid,
    )


def _without_a_view(status: LoadScalerStatus, now: float) -> Result:
    status.ready_replicas = status.measured_replicas = status.recommended_replicas = None
    status.cpu_percent = status.memory_percent = None
    for kind in TROUBLES:
        status.set_condition(kind, None, Reason("Unobserved", ""), now)
    return Result(status)


def _is_from_before_our_change(status: LoadScalerStatus, view: TargetView) -> bool:
    ours = status.last_change
    return bool(ours and ours.replicas != view.fleet.count and view.read_at < ours.at)


def _describe(status: LoadScalerStatus, view: TargetView, advice: Proposal, now: float) -> None:
    load, ready = advice.load, len(view.fleet.replicas)
    status.replicas, status.ready_replicas = view.fleet.count, ready
    status.measured_replicas = load.measured
    status.cpu_percent, status.memory_percent = (
        None if percent is None else round(percent)
        for percent in (load.cpu_percent, load.memory_percent)
    )
    status.high_since, status.low_since = advice.high_since, advice.low_since
    status.blind_since = (status.blind_since or int(now)) if load.measured < ready else None


def _recommend(status: LoadScalerStatus, view: TargetView, advice: Proposal, now: float) -> Reason:
    why = advice.why
    if advice.count != view.fleet.count:
        change = f"Would go from {view.fleet.count} to {advice.count} replicas"
        why = Reason("Recommended", f"{change}: {why.message}")
        if advice.count != status.recommended_replicas:
            status.record(why, now)
    status.recommended_replicas, status.retry, status.blocked_since = advice.count, None, None
    return why


def _steer(
    spec: LoadScalerSpec, status: LoadScalerStatus, view: TargetView, advice: Proposal, now: float
) -> tuple[Reason, Rescale | None]:
    fleet = view.fleet
    is_blocked = view.busy_with and advice.count != fleet.count
    status.blocked_since = (status.blocked_since or int(now)) if is_blocked else None
    if advice.count == fleet.count:
        status.retry = None
        return advice.why, None
    if view.busy_with or (status.retry and now < status.retry.at):
        obstacle = view.busy_with or "the last try failed"
        return Reason("Waiting", f"{advice.count} replicas are due, but {obstacle}"), None
    ready_to_go = fleet.count - advice.count - fleet.expendable
    remove = idlest(spec, fleet, ready_to_go) if view.chooses_replica and ready_to_go > 0 else ()
    named = f"; {describe_removal(view, remove)}" if remove else ""
    why = Reason(advice.why.reason, advice.why.message + named)
    place(status, fleet.count, advice.count, why, now)
    return why, Rescale(view.uid, fleet.count, advice.count, remove)
