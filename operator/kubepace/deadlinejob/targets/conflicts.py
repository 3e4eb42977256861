"""Keeps two DeadlineJobs from steering the same thing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import ChronosSpec, MarathonSpec
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError
from kubepace.kube.client import DEADLINE_JOBS
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import VIEW, with_view


@dataclass(frozen=True, slots=True)
class _Claim:
    target: str
    generation: int
    created_at: float
    target_uid: str | None
    has_started: bool
    is_over: bool


async def require_no_conflict(
    informers: Informers,
    job: DeadlineJob,
    *,
    pod_uid: str | None = None,
    namespaces: Sequence[str] = (),
) -> None:
    """Of those with the same target, the one that has started wins, and else the oldest.

    The index has no selector, since a rival may be another instance's. Events come in order, so
    once it shows this job, it shows all that came before. `namespaces` are searched as well.
    """
    if job.status.started_at is not None:
        return
    ours = job.metadata
    source = _deadline_jobs_by_target(informers.widest(ours.namespace))
    target = await informers.group_of(
        source, ours.uid, lambda item: item[VIEW].generation >= ours.generation
    )
    found = await informers.look_up(source, target)
    for other in {_deadline_jobs_by_target(informers.widest(each)) for each in namespaces} - {
        source
    }:
        # A served namespace may have been deleted with its Role.
        with suppress(TerminalError):
            found += await informers.look_up(other, target)
    for item in found if target else ():
        meta, rival = item["metadata"], item[VIEW]
        if meta["uid"] == ours.uid or DELETED in item or rival.is_over:
            continue
        is_older = (rival.created_at, meta["name"]) < (ours.creation_timestamp, ours.name)
        is_the_same = pod_uid is None or rival.target_uid in (None, pod_uid)
        if (rival.has_started or is_older) and is_the_same:
            raise already_steered(meta["name"] if meta["namespace"] == ours.namespace else None)


def already_steered(name: str | None) -> TerminalError:
    whose = f"DeadlineJob {name}" if name else "A DeadlineJob of another namespace"
    return TerminalError("AlreadySteered", f"{whose} steers the same job")


def _deadline_jobs_by_target(namespace: str | None) -> WatchSpec:
    return WatchSpec(DEADLINE_JOBS, namespace, "", _trim, _group, wakes=False)


def _group(item: Json) -> str:
    return str(item[VIEW].target)


def _trim(job: Json) -> Json:
    meta, status = job["metadata"], job.get("status", {})
    claim = _Claim(
        target=_target(job),
        generation=meta["generation"],
        created_at=parse_time(meta["creationTimestamp"]),
        target_uid=(status.get("workload") or job["spec"].get("podRef", {})).get("uid"),
        has_started="startedAt" in status,
        is_over="finishedAt" in status and "toUndo" not in status,
    )
    return with_view(job, claim)


def _target(job: Json) -> str:
    """Empty for one that makes its own Jobs."""
    spec, pinned = job["spec"], job.get("status", {}).get("target", {}).get("name")
    for field in ("jobRef", "podRef"):
        if field in spec:
            return f"{field}/{job['metadata']['namespace']}/{spec[field]['name']}"
    for field, model in (("chronos", ChronosSpec), ("marathon", MarathonSpec)):
        if field in spec:
            written = model.model_validate(spec[field])
            return f"{field}/{written.connection}/{pinned or written.job_name}"
    return ""
