"""Hands each group to its way of enforcement."""

from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthpool.spec import Enforcer, Group
from kubepace.api.bandwidthpool.status import GroupStatus
from kubepace.policy.bandwidthpool import by_agent, by_annotations, by_command
from kubepace.policy.bandwidthpool.snapshot import Action, Annotate, Snapshot
from kubepace.policy.bandwidthpool.standing import Standing


def standings(
    pool: BandwidthPool, group: Group, status: GroupStatus, snapshot: Snapshot, now: float
) -> list[Standing]:
    workers, uid = snapshot.groups[group.name].workers, pool.metadata.uid
    match pool.spec.enforcer_of(group):
        case Enforcer.AGENT:
            return [by_agent.standing(w, uid, group.name, snapshot.reports, now) for w in workers]
        case Enforcer.ANNOTATIONS:
            return [by_annotations.standing(worker, pool, status) for worker in workers]
        case Enforcer.COMMAND:
            return by_command.standings(workers, pool, status)


def enforce(
    pool: BandwidthPool, group: Group, status: GroupStatus, snapshot: Snapshot, now: float
) -> Action | None:
    """What would bring the group to its order."""
    workers, rate = snapshot.groups[group.name].workers, status.desired_rate
    enforcer = pool.spec.enforcer_of(group)
    if rate is None or enforcer == Enforcer.AGENT:
        return None
    if enforcer == Enforcer.COMMAND:
        return by_command.set_rate(workers, pool, status, rate, now)
    return by_annotations.annotate(workers, pool, group.name, rate, now)


def let_strays_go(pool: BandwidthPool, snapshot: Snapshot) -> Annotate | None:
    kept = {
        worker.pod.uid
        for group in pool.spec.groups
        if pool.spec.enforcer_of(group) == Enforcer.ANNOTATIONS
        for worker in snapshot.groups[group.name].workers
        if worker.pod
    }
    return by_annotations.let_go(pod for pod in snapshot.marked if pod.uid not in kept)
