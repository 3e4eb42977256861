"""Enforcement by a program or a web hook, which sets the rate of a whole group in one call."""

import hashlib
from collections.abc import Sequence

from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthpool.status import GroupStatus
from kubepace.api.resource import Finding
from kubepace.policy.bandwidthpool.messages import GroupRate, Message
from kubepace.policy.bandwidthpool.snapshot import SetRate, Worker
from kubepace.policy.bandwidthpool.standing import ON_HOST_NETWORK, Standing

# Between calls that only tell of new workers, so that churn does not keep a program running.
REST_SECONDS = 3


def group_rate(name: str, rate: int, workers: Sequence[Worker]) -> GroupRate:
    addresses = tuple(sorted({worker.address for worker in _named(workers)}))
    return GroupRate(name, rate, addresses, any(worker.pod is None for worker in workers))


def standings(workers: Sequence[Worker], pool: BandwidthPool, group: GroupStatus) -> list[Standing]:
    failure = Finding("CommandFailed", group.retry.message) if group.retry else None
    named, last = sorted(_named(workers), key=lambda each: each.joined_at), group.commanded
    found = [Standing(w, obstacle=ON_HOST_NETWORK) for w in workers if w.is_on_host_network]
    covered: list[Worker] = []
    if last:
        is_same = last.digest == _digest(named)
        # The call's workers are not kept, so after a change they are told by their age.
        older = [each for each in named if each.joined_at <= (last.joined_by or 0)]
        covered = named if is_same else older[: last.workers]
        is_sure = is_same or bool(last.digest and last.joined_by and not failure)
        is_current = is_sure and last.connection == pool.spec.enforcement.connection
        found += [
            Standing(each, last.rate, last.at, is_current, failure, False) for each in covered
        ]
    rest = named[len(covered) :]
    return found + [Standing(each, obstacle=failure, answers_alone=False) for each in rest]


def set_rate(
    workers: Sequence[Worker], pool: BandwidthPool, group: GroupStatus, rate: int, now: float
) -> SetRate | None:
    named, last, connection = _named(workers), group.commanded, pool.spec.enforcement.connection
    if not (named and connection):
        return None
    digest = _digest(named)
    is_set = last and last.digest and (last.rate, last.connection) == (rate, connection)
    if last and is_set and (last.digest == digest or now < last.at + REST_SECONDS):
        return None
    rates = (group_rate(group.name, rate, named),)
    message = Message("SetRate", pool.metadata.namespace, pool.metadata.name, rates)
    return SetRate(connection, message, digest, max(each.joined_at for each in named) or None)


def _named(workers: Sequence[Worker]) -> list[Worker]:
    """The address of a pod on the host's network is its node's, which no grant has allowed."""
    return [worker for worker in workers if not worker.is_on_host_network]


def _digest(workers: Sequence[Worker]) -> str:
    # A new pod may be given the address of an old one.
    names = sorted(f"{each.address} {each.pod.uid if each.pod else ''}" for each in workers)
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]
