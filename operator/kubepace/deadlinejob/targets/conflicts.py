"""The check that keeps two DeadlineJobs from pacing the same Job, pod, Chronos job or app."""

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
class _IndexEntry:
    target: str
    generation: int
    created_at: float
    target_uid: str | None
    has_started: bool
    is_over: bool


async def require_no_conflict(
    informers: Informers, job: DeadlineJob, namespaces: Sequence[str] = (), pod_uid: str = ""
) -> None:
    """Raise if another DeadlineJob has the same target, and has started or is older.

    The index has no selector, since the other may be another instance's. Events come in order, so
    once it shows this job, it shows all that came before. `namespaces` are searched as well.
    """
    ours = job.metadata
    watch = _deadline_jobs_by_target(informers.widest(ours.namespace))
    if job.status.started_at is not None:
        # The first new job after a restart must not have to wait for a list of all the others.
        informers.keep_running(watch)
        return
    target = await informers.group_of(
        watch, ours.uid, lambda item: item[VIEW].generation >= ours.generation
    )
    found = await informers.look_up(watch, target)
    watches = {_deadline_jobs_by_target(informers.widest(each)) for each in namespaces}
    for other_watch in watches - {watch}:
        # A served namespace may have been deleted with its Role.
        with suppress(TerminalError):
            found += await informers.look_up(other_watch, target)
    for item in found if target else ():
        meta, other = item["metadata"], item[VIEW]
        if meta["uid"] == ours.uid or DELETED in item or other.is_over:
            continue
        is_older = (other.created_at, meta["name"]) < (ours.creation_timestamp, ours.name)
        is_the_same = not pod_uid or other.target_uid in (None, pod_uid)
        if (other.has_started or is_older) and is_the_same:
            raise conflict_error(meta["name"] if meta["namespace"] == ours.namespace else None)


def conflict_error(name: str | None) -> TerminalError:
    whose = f"DeadlineJob {name}" if name else "A DeadlineJob of another namespace"
    return TerminalError("AlreadySteered", f"{whose} is already pacing the same job")


def _deadline_jobs_by_target(namespace: str | None) -> WatchSpec:
    return WatchSpec(DEADLINE_JOBS, namespace, "", _trim, _group, wakes=False)


def _group(item: Json) -> str:
    return str(item[VIEW].target)


def _trim(job: Json) -> Json:
    meta, status = job["metadata"], job.get("status", {})
    entry = _IndexEntry(
        target=_target(job),
        generation=meta["generation"],
        created_at=parse_time(meta["creationTimestamp"]),
        target_uid=(status.get("workload") or job["spec"].get("podRef", {})).get("uid"),
        has_started="startedAt" in status,
        is_over="finishedAt" in status and "toUndo" not in status,
    )
    return with_view(job, entry)


def _target(job: Json) -> str:
    """Return the key of a DeadlineJob's target, which is empty if it creates its own Jobs."""
    spec, pinned = job["spec"], job.get("status", {}).get("target", {}).get("name")
    for field in ("jobRef", "podRef"):
        if field in spec:
            return f"{field}/{job['metadata']['namespace']}/{spec[field]['name']}"
    for field, model in (("chronos", ChronosSpec), ("marathon", MarathonSpec)):
        if field in spec:
            target = model.model_validate(spec[field])
            return f"{field}/{target.connection}/{pinned or target.job_name}"
    return ""
