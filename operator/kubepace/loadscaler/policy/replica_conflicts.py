"""Notices others who set the count, and gives way to them."""

from kubepace.api.loadscaler import LoadScaler, LoadScalerStatus, Overruled
from kubepace.api.resource import Reason
from kubepace.api.units import format_time
from kubepace.loadscaler.policy.snapshot import Snapshot, TargetView

# Once may be a person. Twice in a row is a program, and a third try would be a fight.
GIVE_UP_AFTER = 2


def notice_overruling(
    scaler: LoadScaler, status: LoadScalerStatus, view: TargetView, now: float
) -> None:
    count, ours, before = view.fleet.count, status.last_change, status.overruled
    if before and before.generation != scaler.metadata.generation:
        status.overruled = before = None
    if ours and ours.replicas != count:
        has_stood = now - ours.at >= scaler.spec.yield_for
        times = before.times + 1 if before and not has_stood else 1
    elif ours:
        if now - ours.at >= scaler.spec.yield_for:
            status.overruled = None
        return
    elif before and before.replicas != count and _is_yielding(scaler, before, now):
        times = before.times
    else:
        return
    status.last_change = None
    status.overruled = Overruled(
        writer=view.writer or "Somebody else",
        replicas=count,
        at=int(now),
        times=times,
        generation=scaler.metadata.generation,
    )


def other_scaler(snapshot: Snapshot) -> Reason | None:
    if autoscalers := snapshot.target.autoscalers:
        message = f"{min(autoscalers)} has the same target, so the count is left to it"
        return Reason("OtherAutoscaler", message)
    if snapshot.older_scaler:
        message = f"{snapshot.older_scaler} has the same target and is older, so it sets the count"
        return Reason("OlderScaler", message)
    return None


def other_writer(scaler: LoadScaler, status: LoadScalerStatus, now: float) -> Reason | None:
    last = status.overruled
    if not last or status.last_change or not _is_yielding(scaler, last, now):
        return None
    until = "this LoadScaler's spec is edited"
    if last.times < GIVE_UP_AFTER:
        again, until = "", f"{format_time(last.at + scaler.spec.yield_for)}, or until {until}"
    else:
        again = " again"
    message = f"{last.writer} replaced our count{again}, with {last.replicas}"
    return Reason("CountChanged", f"{message}. That stands until {until}")


def _is_yielding(scaler: LoadScaler, last: Overruled, now: float) -> bool:
    return last.times >= GIVE_UP_AFTER or now < last.at + scaler.spec.yield_for
