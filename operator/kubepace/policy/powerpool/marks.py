"""Which of our taints each node should have."""

from kubepace.api.powernode import State
from kubepace.policy.powerpool.ownership import Holdings
from kubepace.policy.powerpool.snapshot import Marks, Snapshot
from kubepace.policy.powerpool.track import UP, Track

NONE = Marks()


def marks_for(track: Track, *, shunned: bool) -> Marks:
    """They follow from the state alone, so whatever a crash has left is cleared."""
    status = track.status
    is_away = status.stopped_by_pool and status.state not in UP
    is_going = track.is_leaving or track.is_shutting_down
    # Until a new PowerNode has a state, the taint is all that says who stopped the machine.
    is_untold = status.state is State.UNKNOWN and track.seen.is_fenced
    fenced = is_away or is_going or is_untold
    return Marks(fenced, shunned and not fenced and track.pool.may_act)


def strays(held: Holdings, snapshot: Snapshot) -> list[str]:
    """Running nodes that carry our taints, and that no pool has."""
    pools = {claim.pool for claim in snapshot.claims}
    return [
        name
        for name, node in snapshot.cluster.nodes.items()
        if node.marks != NONE
        and node.is_ready
        and name not in held.machines
        and not any(name in claim.nodes for claim in snapshot.claims)
        and not ((record := snapshot.records.get(name)) and record.status.pool in pools)
    ]
