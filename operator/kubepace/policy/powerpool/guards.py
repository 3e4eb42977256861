"""What forbids stopping or starting a machine, whoever asks for it."""

from kubepace.api.powernode import Power
from kubepace.api.resource import Finding
from kubepace.policy.powerpool.track import Track


def against_stopping(track: Track, *, draining: bool = False) -> Finding | None:
    if lasting := protection(track) or track.mistake:
        return lasting
    if track.blind_spot:
        return Finding("Blind", f"the view of the cluster is in doubt: {track.blind_spot}")
    if track.booked_for:
        return Finding("Booked", f"it is booked for CapacityRequest {track.booked_for}")
    for pod in track.seen.work:
        if not draining:
            return Finding("Busy", f"pod {pod.name} is on it")
        if pod.pinned and not pod.is_terminating:
            return Finding("Busy", f"pod {pod.name} may not be evicted: {pod.pinned}")
    return None


def protection(track: Track) -> Finding | None:
    """What holds however idle the machine is."""
    node = track.seen.node
    if node is None:
        return Finding("NoNode", "it has no Node in the cluster")
    if node.protection:
        return node.protection
    if node.is_cordoned:
        return Finding("Cordoned", "somebody has cordoned it")
    if track.is_sender:
        return Finding("Sender", "it sends the packets that wake other machines")
    if track.rival:
        return Finding("Contested", f"pool {track.rival} lists it too")
    if failure := against_starting(track):
        return Finding(failure.reason, f"it might not be woken again: {failure.message}")
    if doubt := track.mismatch or track.seen.reading.unmarked:
        return doubt
    if track.status.power is Power.OFF:
        return Finding("Mismatch", "its BMC says that it is off already")
    return None


def against_starting(track: Track) -> Finding | None:
    if track.twin:
        return Finding("SharedBmc", f"it is switched at the same address as {track.twin}")
    return track.seen.reading.error


def against_orders_to_stop(track: Track) -> Finding | None:
    if track.is_releasing:
        return Finding("Releasing", "the pool is letting it go")
    return Finding("HeldOn", "it is ordered to stay on") if track.orders.power is Power.ON else None


def against_automation(track: Track) -> Finding | None:
    """What forbids a stop that nobody has ordered."""
    disabled = None if track.orders.enabled else Finding("Disabled", "it is disabled")
    return against_orders_to_stop(track) or disabled


def against_acting(track: Track) -> Finding | None:
    if track.pool.suspend:
        return Finding("Suspended", "the pool is suspended")
    return None if track.pool.may_act else Finding("Recommending", "the pool only recommends")
