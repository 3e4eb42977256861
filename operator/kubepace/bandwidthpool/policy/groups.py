"""Works out which group each worker belongs to, and which phase of work a group is in.

A pod or host that two groups name belongs to the older one. The operator and the agents both use
this module, so they always agree on a pod's group.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubepace.api.bandwidthpool import BandwidthPool, Group
from kubepace.api.base import Json
from kubepace.api.resource import Mode
from kubepace.bandwidthpool.policy.tiering.model import Phase


@dataclass(frozen=True, slots=True)
class PoolGroup:
    """A group, with its pool and the rate that has been ordered for it."""

    pool: BandwidthPool
    group: Group
    rate: int | None


@dataclass(frozen=True, slots=True)
class JobProgress:
    """How far a Job has come. `total` is from its annotation."""

    uid: str
    name: str
    """The name of its CronJob or other owner, if any, so that its next run is recognised."""
    completions: int | None = None
    succeeded: int = 0
    total: int | None = None


@dataclass(frozen=True, slots=True)
class PodProgress:
    """A pod's phase label and Job, and the counts of tasks in its annotations."""

    label: str | None = None
    job_uid: str | None = None
    total: int | None = None
    done: int | None = None


def groups_of(pool: BandwidthPool) -> list[PoolGroup]:
    """List a pool's groups, oldest first, which is the order of its status."""
    ages = {each.name: age for age, each in enumerate(pool.status.groups)}
    ordered = {each.name: each.desired_rate for each in pool.status.groups}
    groups = sorted(pool.spec.groups, key=lambda group: ages.get(group.name, len(ages)))
    return [PoolGroup(pool, group, ordered.get(group.name)) for group in groups]


def groups_by_age(pools: Iterable[BandwidthPool]) -> list[PoolGroup]:
    """List the groups that take workers, oldest first. One that only ever recommended does not."""
    living = [pool for pool in pools if pool.metadata.deletion_timestamp is None]
    living.sort(key=lambda pool: (pool.metadata.creation_timestamp, pool.metadata.name))
    return [
        each
        for pool in living
        for each in groups_of(pool)
        if pool.spec.mode == Mode.ENFORCE or each.rate is not None
    ]


def owner_of_pod(
    groups: Sequence[PoolGroup], namespace: str, labels: Mapping[str, str]
) -> PoolGroup | None:
    for each in groups:
        selector = each.group.selector
        if selector and each.pool.metadata.namespace == namespace and selector.matches(labels):
            return each
    return None


def owners_of_hosts(groups: Sequence[PoolGroup]) -> dict[str, PoolGroup]:
    return {host: each for each in reversed(groups) for host in each.group.hosts or ()}


def is_worker(pod: Json) -> bool:
    """Tell whether a pod has an address and has not ended."""
    status = pod.get("status", {})
    return bool(status.get("podIP")) and status.get("phase") in ("Pending", "Running")


def phase_of(
    working: Sequence[PodProgress],
    succeeded: Iterable[PodProgress],
    jobs: Mapping[str, JobProgress],
) -> Phase | None:
    """Find the phase of more than half of the workers. A mix of many small Jobs has none.

    The name is the pods' phase label, or else that of their Job's owner or their Job. The counts
    come from the annotations, or else from the Job's `completions` and succeeded pods.
    """

    def key(pod: PodProgress) -> str | None:
        return pod.label or (pod.job_uid if pod.job_uid in jobs else None)

    counts = Counter(key(pod) for pod in working)
    leading = next((each for each, count in counts.items() if 2 * count > len(working)), None)
    if leading is None:
        return None
    pods = [pod for pod in working if key(pod) == leading]
    their_jobs = [jobs[uid] for uid in sorted({pod.job_uid or "" for pod in pods} & jobs.keys())]
    # A Job counts its own pods, also those that have been deleted.
    loose = sum(pod.label == leading and pod.job_uid is None for pod in succeeded)
    done = _largest(pod.done for pod in pods)
    done = loose + sum(job.succeeded for job in their_jobs) if done is None else done
    total = _largest([*(pod.total for pod in pods), *(job.total for job in their_jobs)])
    if total is None and their_jobs and all(job.completions for job in their_jobs):
        total = sum(job.completions or 0 for job in their_jobs)
    name = pods[0].label or their_jobs[0].name
    return Phase(name, leading, min(done, total), total) if total else Phase(name, leading)


def _largest(counts: Iterable[int | None]) -> int | None:
    return max((count for count in counts if count is not None), default=None)
