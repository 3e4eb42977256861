"""Keeps two DeadlineJobs from steering the same thing."""

from collections.abc import Callable, Mapping

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.kube.client import Kube, Resource
from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DEADLINE_JOB, DeadlineJob
from kubepace.api.units import parse_time

DEADLINE_JOBS = Resource(API_VERSION, DEADLINE_JOB.plural)


async def require_no_rival(
    kube: Kube,
    job: DeadlineJob,
    fields: Mapping[str, str],
    namespace: str,
    steers_the_same: Callable[[Json], bool] = bool,
) -> None:
    """Of those whose `fields` match, the one that has started wins, and else the oldest.

    It asks the API server, since a cache is incomplete just after a start.
    """
    if job.status.started_at is not None:
        return
    selector = ",".join(f"{field}={value}" for field, value in fields.items())
    ours = job.metadata
    for rival in (await kube.get(DEADLINE_JOBS.path(namespace), {"fieldSelector": selector}))[
        "items"
    ]:
        meta, status = rival["metadata"], rival.get("status", {})
        age = parse_time(meta["creationTimestamp"]), meta["name"]
        is_ahead = "startedAt" in status or age < (ours.creation_timestamp, ours.name)
        is_over = "finishedAt" in status and "toUndo" not in status
        if meta["uid"] != ours.uid and not is_over and is_ahead and steers_the_same(rival):
            raise already_steered(meta["name"] if meta["namespace"] == ours.namespace else None)


def already_steered(name: str | None) -> MistakeError:
    whose = f"DeadlineJob {name}" if name else "A DeadlineJob of another namespace"
    return MistakeError("AlreadySteered", f"{whose} steers the same job")
