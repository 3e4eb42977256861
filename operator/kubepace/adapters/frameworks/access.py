"""Decides whether a DeadlineJob may touch a framework's job, and keeps a view of that job."""

import re
from typing import TypeVar

from kubepace.adapters.connections import Connections, Server
from kubepace.adapters.errors import MistakeError, UnobservedError
from kubepace.adapters.frameworks.turns import Turns
from kubepace.adapters.kube.informers import Informers
from kubepace.adapters.kube.rivals import require_no_rival
from kubepace.adapters.poller import Feed
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.mesos import ChronosSpec, MarathonSpec
from kubepace.api.resource import Finding

T = TypeVar("T")

OWNER = "KUBEPACE_OWNER"
"""Marks what a DeadlineJob has created, with its UID."""
# A single failed poll is not worth a warning.
OUTAGE_SECONDS = 20.0
# Room may come back, so a size that did not fit is ruled out only for a while.
TOO_BIG_SECONDS = 1800.0


class Access:
    def __init__(
        self,
        kind: str,
        name_pattern: str,
        informers: Informers,
        connections: Connections,
        namespaces: list[str],
    ) -> None:
        self._kind, self._name_pattern = kind, name_pattern
        self._informers, self._connections, self._namespaces = informers, connections, namespaces
        self.turn = Turns().take

    def grant(self, job: DeadlineJob, spec: ChronosSpec | MarathonSpec) -> tuple[Server, str]:
        """The server and the job's name there. Checked anew for every look and every action."""
        name = job.status.target.get("name") or spec.job_name
        # A name inside a definition has not been checked by the API server.
        if len(name) > 255 or not re.fullmatch(self._name_pattern, name):
            raise MistakeError("JobRefused", f"spec.{self._kind}: {name[:80]!r} is no valid name")
        creates = spec.definition is not None
        namespace = job.metadata.namespace
        return self._connections.for_job(
            spec.connection, self._kind, namespace, name, create=creates
        ), name

    async def require_no_rival(self, job: DeadlineJob) -> None:
        await require_no_rival(self._informers, job, namespaces=self._namespaces)

    def renaming(self, spec: ChronosSpec | MarathonSpec, name: str) -> Finding | None:
        if spec.job_name == name:
            return None
        message = (
            f"spec.{self._kind} was for {name} when it started, and cannot move to another job"
        )
        return Finding("TargetChanged", message)


def last_acted(job: DeadlineJob) -> float:
    times = (job.status.launched_at, *(record.requested_at for record in job.status.runs))
    return max(at or 0.0 for at in times)


def current_view(feed: Feed[T], now: float, *, newer_than: float = 0.0) -> tuple[T, float]:
    """The view and its time. A failed poll says nothing of the job, so then there is none."""
    if feed.failing_since is not None:
        raise UnobservedError(feed.error if now - feed.failing_since > OUTAGE_SECONDS else None)
    if feed.value is None or feed.read_at is None:
        raise UnobservedError
    if feed.read_at < newer_than:
        feed.hurry()
        raise UnobservedError
    return feed.value, feed.read_at
