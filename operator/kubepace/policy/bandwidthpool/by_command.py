"""Enforcement by a program or a web hook, which sets the rate of a whole group in one call."""

import hashlib
from collections.abc import Sequence

from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthpool.status import GroupStatus
from kubepace.api.resource import Finding
from kubepace.policy.bandwidthpool.messages import GroupRate, Message
from kubepace.policy.bandwidthpool.snapshot import SetRate, Worker
from kubepace.policy.bandwidthpool.standing import Standing


def group_rate(name: str, rate: int, workers: Sequence[Worker]) -> GroupRate:
    addresses = tuple(sorted({worker.address for worker in workers}))
    return GroupRate(name, rate, addresses, any(worker.pod is None for worker in workers))


def standings(workers: Sequence[Worker], pool: BandwidthPool, group: GroupStatus) -> list[Standing]:
    failure = Finding("CommandFailed", group.retry.message) if group.retry else None
    last = group.commanded
    if last is None:
        return [Standing(worker, obstacle=failure) for worker in workers]
    is_current = last.digest == _digest(workers, pool)
    # Only the number of workers is kept, and the oldest are those that the last call can have had.
    return [
        Standing(worker, last.rate, max(last.at, worker.joined_at), is_current, failure)
        if is_current or age < last.workers
        else Standing(worker, obstacle=failure)
        for age, worker in enumerate(sorted(workers, key=lambda each: each.joined_at))
    ]


def set_rate(
    workers: Sequence[Worker], pool: BandwidthPool, group: GroupStatus, rate: int
) -> SetRate | None:
    digest, last = _digest(workers, pool), group.commanded
    if not workers or (last and (last.rate, last.digest) == (rate, digest)):
        return None
    assert pool.spec.enforcement.connection
    rates = (group_rate(group.name, rate, workers),)
    message = Message("SetRate", pool.metadata.namespace, pool.metadata.name, rates)
    return SetRate(pool.spec.enforcement.connection, message, digest)


def _digest(workers: Sequence[Worker], pool: BandwidthPool) -> str:
    # A new pod may be given the address of an old one.
    names = sorted(f"{each.address} {each.pod.uid if each.pod else ''}" for each in workers)
    text = "\n".join([pool.spec.enforcement.connection or "", *names])
    return hashlib.sha256(text.encode()).hexdigest()[:16]
